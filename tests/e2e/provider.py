"""A mock OpenID Connect provider on loopback. It authenticates the user in `email` without a prompt."""

import json
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey


class MockProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.signing_key = RSAKey.generate_key(2048, {"kid": "test"})
        self.email = None
        self.authorization_request = None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception_info):
        self.shutdown()
        super().__exit__(*exception_info)


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        if url.path == "/authorize":
            provider.authorization_request = request = dict(parse_qsl(url.query))
            query = urlencode({"code": "1", "state": request["state"]})
            self.send_response(HTTPStatus.FOUND)
            self.send_header("Location", f"{request['redirect_uri']}?{query}")
            self.end_headers()
        elif url.path == "/keys":
            self._send_json(keys=[provider.signing_key.as_dict(private=False)])
        else:
            self._send_json(
                issuer=provider.url,
                authorization_endpoint=f"{provider.url}/authorize",
                token_endpoint=f"{provider.url}/token",
                jwks_uri=f"{provider.url}/keys",
            )

    def do_POST(self):
        provider, now = self.server, int(time.time())
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {
            "iss": provider.url,
            "iat": now,
            "exp": now + 600,
            "aud": provider.authorization_request["client_id"],
            "nonce": provider.authorization_request["nonce"],
            "sub": provider.email,
            "email": provider.email,
            "email_verified": True,
        }
        id_token = jwt.encode({"alg": "RS256", "kid": "test"}, claims, provider.signing_key)
        self._send_json(access_token="1", token_type="Bearer", id_token=id_token)

    def _send_json(self, **content):
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass
