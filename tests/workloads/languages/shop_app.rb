# A Rack application under WEBrick. It prints "ready" and then its port.
require "erb"
require "rack"
require "rack/handler/webrick"

class Shop
  Item = Struct.new(:name, :cents)
  PAGE = ERB.new("<% items.each do |item| %><li><%= row(item) %></li><% end %>")
  PAGE.def_method(self, "render(items)")

  def call(env)
    count = Integer(Rack::Request.new(env).params["items"])
    items = Array.new(count) { |number| Item.new("Item <#{number}>", number * 7) }
    [200, { "content-type" => "text/html" }, [render(items)]]
  end

  def row(item) = "#{Rack::Utils.escape_html(item.name)} #{discount(item.cents)}"

  def discount(cents)
    step = 0
    cents -= cents / 100 while (step += 1) < 300
    cents
  end
end

app = Rack::Builder.app do
  use Rack::ETag
  use Rack::ContentLength
  run Shop.new
end
$stdout.sync = true
options = { Host: "127.0.0.1", Port: 0, AccessLog: [], Logger: WEBrick::Log.new(File::NULL) }
Rack::Handler::WEBrick.run(app, **options) { |server| puts "ready", server.config[:Port] }
