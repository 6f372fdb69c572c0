import pytest

from tests.e2e.driver import BrowserTab, Server, find_free_port
from tests.e2e.provider import MockProvider

SECRETS_TEMPLATE = """
[auth]
redirect_uri = "http://127.0.0.1:{port}/oauth2callback"
cookie_secret = "only-for-this-test-and-long-enough-for-it"
client_id = "gaplens"
client_secret = "only-for-this-test"
server_metadata_url = "{provider_url}/.well-known/openid-configuration"
"""
CAN_OPEN_WEBSOCKET_SCRIPT = """() => new Promise(resolve => {
    const socket = new WebSocket(`ws://${location.host}/_stcore/stream`);
    socket.onopen = () => { socket.close(); resolve(true) };
    socket.onerror = () => resolve(false);
})"""


@pytest.fixture
def provider():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def app(browser, provider, tmp_path):
    port = find_free_port()
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit/secrets.toml").write_text(
        SECRETS_TEMPLATE.format(port=port, provider_url=provider.url)
    )
    with Server(tmp_path, port=port, GAPLENS_ALLOWED_USERS="@clinic.test") as server:
        tab = BrowserTab(browser, server.url)
        yield tab
        tab.close()


def sign_in(app, provider, email):
    provider.email = email
    with app.page.expect_navigation():
        app.page.get_by_role("link", name="Sign in").click()


def assert_access_denied(app):
    requests = app.context.request
    assert requests.get(f"{app.url}/export").status == 403
    assert requests.get(f"{app.url}/download/any").status == 403
    assert "Sign in" in requests.put(f"{app.url}/_stcore/upload_file/any/file", data=b"a,b").text()
    assert not app.page.evaluate(CAN_OPEN_WEBSOCKET_SCRIPT)


def test_only_allowed_users_have_access_and_workspaces_are_per_user(app, provider):
    app.page.goto(app.url)
    assert_access_denied(app)

    sign_in(app, provider, "ann@elsewhere.test")
    assert "ann@elsewhere.test is not allowed" in app.text
    assert_access_denied(app)

    sign_in(app, provider, "ann@clinic.test")
    app.wait_until_idle().open_sample("airquality")
    assert app.download_file("Save project").read_bytes().startswith(b"PK")
    assert app.page.evaluate(CAN_OPEN_WEBSOCKET_SCRIPT)
    workspace_url = app.page.url

    with app.page.expect_navigation():
        app.page.get_by_role("button", name="Sign out").click()
    assert_access_denied(app)

    sign_in(app, provider, "bo@clinic.test")
    app.page.goto(workspace_url)
    assert "153 rows" not in app.wait_until_idle().text
