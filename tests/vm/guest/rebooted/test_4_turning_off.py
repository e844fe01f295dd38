"""The session of the whole machine is turned off, as the installation said."""

from harness import run


def test_one_setting_and_a_reload_stop_it_and_no_other(service):
    def recording():
        sessions = service.call("List")["sessions"]
        return {session["name"] for session in sessions if session["state"] == "recording"}

    before = recording()
    text = service.config.read_text().replace("\nenabled = yes\n", "\nenabled = no\n")
    service.reload(text, lambda _: "host" not in recording())
    assert before - recording() == {"host"}
    run("sync", service.config)  # before the power is cut
