import pytest

from gaplens.server.http.middleware import SecurityMiddleware, is_local_request
from gaplens.server.lifecycle import registry
from imputers import limits


async def accept_request(scope, receive, send):
    """A stub for Streamlit's ASGI application."""
    message_type = "websocket.accept" if scope["type"] == "websocket" else "http.response.start"
    await send({"type": message_type, "status": 200, "headers": []})


@pytest.fixture
def send_request(run_coroutine):
    def get_first_message(scope_type, path="/", method="GET", **headers):
        messages = []

        async def record_message(message):
            messages.append(message)

        raw_headers = [
            (name.replace("_", "-").encode(), value.encode())
            for name, value in ({"host": "gaplens.test"} | headers).items()
        ]
        scope = {"type": scope_type, "method": method, "path": path, "headers": raw_headers}
        run_coroutine(SecurityMiddleware(accept_request)(scope, None, record_message))
        return messages[0]

    return get_first_message


def test_page_load_sets_cookie_once_and_content_security_policy(send_request):
    headers = dict(send_request("http", accept="text/html", x_forwarded_proto="https")["headers"])
    assert headers[b"set-cookie"].endswith(b"; HttpOnly; SameSite=Lax; Secure")
    assert headers[b"content-security-policy"].startswith(b"default-src 'self';")
    assert b"http" not in headers[b"content-security-policy"]

    cookie = headers[b"set-cookie"].split(b";")[0].decode()
    assert b"set-cookie" not in dict(send_request("http", accept="text/html", cookie=cookie)["headers"])


def test_uploads_in_progress_count_against_memory_limit(send_request, monkeypatch):
    monkeypatch.setattr(limits, "enforced", True)
    monkeypatch.setenv(limits.MEMORY.variable, "3")

    def get_upload_status():
        path = "/_stcore/upload_file/a/b"
        return send_request("http", path, "PUT", content_length=str(2 * limits.MB))["status"]

    with registry.reserve_memory("another owner", 2 * limits.MB):
        assert get_upload_status() == 413
    assert [get_upload_status(), get_upload_status()] == [200, 200]


def test_media_files_are_not_served(send_request):
    assert send_request("http", "/media/abc.csv")["status"] == 404


@pytest.mark.parametrize(
    ("origin", "expected_type"),
    [("https://gaplens.test", "websocket.accept"), ("https://other.test", "websocket.close")],
)
def test_websocket_requires_same_origin(send_request, origin, expected_type):
    assert send_request("websocket", "/_stcore/stream", origin=origin)["type"] == expected_type


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Host": "localhost:8501", "Origin": "http://localhost:8501"}, True),
        ({"Host": "[::1]:8501"}, True),
        ({"Host": "data.example.org"}, False),
        ({"Host": "127.0.0.1:8501", "Origin": "https://data.example.org"}, False),
        ({"Host": "127.0.0.1:8501", "X-Forwarded-Proto": "https"}, False),
        ({"Host": "["}, False),
    ],
)
def test_request_is_local_only_without_a_proxy(headers, expected):
    assert is_local_request(headers) is expected
