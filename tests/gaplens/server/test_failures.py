import logging

from gaplens.server import failures


def test_log_redaction_removes_exception_messages(caplog):
    original_factory = logging.getLogRecordFactory()
    failures.install_log_redaction()
    try:
        float("Ada Patient".upper())
    except ValueError as error:
        logging.getLogger("library").exception("It failed: %s", error)
    finally:
        logging.setLogRecordFactory(original_factory)

    assert "ValueError" in caplog.text
    assert "ADA" not in caplog.text
