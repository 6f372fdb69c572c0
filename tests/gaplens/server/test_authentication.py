import pytest
from streamlit.errors import StreamlitAuthError

from gaplens.server import streamlit_internals
from gaplens.server.http import authentication
from imputers.errors import InvalidParameterError


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({"email": "Ann@Clinic.test"}, True),
        ({"email": "one@partner.test", "email_verified": True}, True),
        ({"email": "two@partner.test"}, False),
        ({"email": "ann@notclinic.test"}, False),
        ({"email": "ann@clinic.test.other.test"}, False),
        ({"email": "clinic.test"}, False),
        ({"email": "ann@clinic.test", "email_verified": False}, False),
        ({"email": "ann@clinic.test", "email_verified": "false"}, False),
        ({}, False),
    ],
)
def test_allowlist_matches_verified_addresses_and_domains(monkeypatch, claims, expected):
    monkeypatch.setenv("GAPLENS_ALLOWED_USERS", "@clinic.test, one@partner.test")
    assert authentication.is_user_allowed(claims) is expected


def test_provider_without_allowlist_is_rejected(monkeypatch):
    monkeypatch.setattr(streamlit_internals, "has_auth_secrets", lambda: True)
    monkeypatch.setattr(streamlit_internals, "validate_auth_secrets", lambda: None)
    with pytest.raises(InvalidParameterError, match="GAPLENS_ALLOWED_USERS"):
        authentication.validate_settings()


def test_allowlist_without_provider_is_rejected(monkeypatch):
    monkeypatch.setenv("GAPLENS_ALLOWED_USERS", "clinic.test")
    with pytest.raises(StreamlitAuthError, match=r"secrets\.toml"):
        authentication.validate_settings()
