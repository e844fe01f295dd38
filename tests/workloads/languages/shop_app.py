"""A Flask application, for gunicorn."""

import flask

app = flask.Flask(__name__)
PAGE = app.jinja_env.from_string(
    "<ul>{% for item in items %}<li>{{ item.name | title }} {{ item.price }}{% endfor %}</ul>"
)


def discount(price):
    for step in range(60):
        price = (price * 31 + step) % 9973
    return price


@app.route("/cart/<int:count>")
def cart(count):
    items = [{"name": f"item {number}", "price": discount(number)} for number in range(count)]
    return PAGE.render(items=items)
