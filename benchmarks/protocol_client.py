"""A dashboard client that uses Streamlit's WebSocket protocol directly, so no browser competes for CPU."""

import asyncio
import time
from typing import Any

import httpx
from streamlit.proto.Alert_pb2 import Alert
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.Element_pb2 import Element
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.asyncio.client import connect

from pages.components.job_progress import BACKLOG_POLL_INTERVAL_SECONDS, POLL_INTERVAL_SECONDS

XSRF_COOKIE_NAME = "_streamlit_xsrf"
TIMEOUT_SECONDS = 120
POLL_INTERVALS = (POLL_INTERVAL_SECONDS, BACKLOG_POLL_INTERVAL_SECONDS)
"""They tell the fragment of progress bars from the other periodic fragments."""


def _is_end_of_run(message: ForwardMsg) -> bool:
    return (
        message.HasField("script_finished") and message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN
    )


class ProtocolClient:
    def __init__(self, url: str) -> None:
        self.page_latencies: list[float] = []
        """Seconds from each page request until it was rendered, with progress bars for its jobs."""
        self._http = httpx.AsyncClient(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False)
        self._page_name = self._page_hash = self._query_string = self._session_id = ""
        self._elements: list[Element] = []
        self._progress_fragment_id: str | None = None
        self._poll_interval = POLL_INTERVAL_SECONDS

    @property
    def has_active_jobs(self) -> bool:
        return self._progress_fragment_id is not None

    async def open_session(self) -> None:
        await self._http.get("/")
        await self._http.get("/_stcore/health")
        cookies = "; ".join(f"{name}={value}" for name, value in self._http.cookies.items())
        self._websocket = await connect(
            str(self._http.base_url.copy_with(scheme="ws", path="/_stcore/stream")),
            additional_headers={"Cookie": cookies},
            max_size=None,
            open_timeout=TIMEOUT_SECONDS,
            ping_interval=None,
            proxy=None,
        )
        await self._rerun_script()

    async def close(self) -> None:
        await self._websocket.close()
        await self._http.aclose()

    async def open_page(self, page_name: str) -> None:
        self._page_name, self._page_hash = page_name, ""
        start_time = time.perf_counter()
        await self._rerun_script()
        self.page_latencies.append(time.perf_counter() - start_time)
        await self.wait_for_jobs()

    async def click_button(self, label: str, wait_for_jobs: bool = True) -> None:
        button_ids = {button.label: button.id for button in self._get_elements("button")}
        if label not in button_ids:
            alerts = [alert.body for alert in self._get_elements("alert")]
            raise RuntimeError(
                f"/{self._page_name} has no button {label!r}; buttons: {list(button_ids)}; alerts: {alerts}"
            )
        await self._rerun_script(WidgetState(id=button_ids[label], trigger_value=True))
        if wait_for_jobs:
            await self.wait_for_jobs()

    async def upload_file(self, name: str, content: bytes) -> None:
        request = BackMsg(
            file_urls_request={"request_id": "1", "file_names": [name], "session_id": self._session_id}
        )
        await self._websocket.send(request.SerializeToString())
        while not (message := await self._receive_message()).HasField("file_urls_response"):
            pass
        urls = message.file_urls_response.file_urls[0]
        headers = {"X-Xsrftoken": self._http.cookies[XSRF_COOKIE_NAME]}
        response = await self._http.put(urls.upload_url, files={"file": (name, content)}, headers=headers)
        response.raise_for_status()
        widget_state = WidgetState(id=self._get_elements("file_uploader")[-1].id)
        widget_state.file_uploader_state_value.uploaded_file_info.add(
            name=name, size=len(content), file_id=urls.file_id, file_urls=urls
        )
        await self._rerun_script(widget_state)
        await self.wait_for_jobs()

    async def download_file(self, label: str) -> bytes:
        await self.click_button(label)
        response = await self._http.get(self._get_elements("iframe")[-1].src)
        return response.raise_for_status().content

    async def wait_for_jobs(self) -> None:
        """Poll the progress fragment, as a browser does, until the page has none."""
        while self.has_active_jobs:
            await asyncio.sleep(self._poll_interval)
            await self.poll_progress()

    async def poll_progress(self) -> None:
        await self._rerun_script(fragment_id=self._progress_fragment_id or "")

    def _get_elements(self, element_type: str) -> list[Any]:
        return [
            getattr(element, element_type) for element in self._elements if element.HasField(element_type)
        ]

    async def _rerun_script(self, *widget_states: WidgetState, fragment_id: str = "") -> None:
        request = BackMsg(
            rerun_script={
                "page_name": self._page_name,
                "page_script_hash": self._page_hash,
                "query_string": self._query_string,
                "fragment_id": fragment_id,
                "widget_states": {"widgets": widget_states},
            }
        )
        await self._websocket.send(request.SerializeToString())
        while not _is_end_of_run(await self._receive_message()):
            pass
        error_alerts = [alert.body for alert in self._get_elements("alert") if alert.format == Alert.ERROR]
        if errors := error_alerts or self._get_elements("exception"):
            raise RuntimeError(f"/{self._page_name} shows an error: {errors}")

    async def _receive_message(self) -> ForwardMsg:
        message = ForwardMsg.FromString(await self._websocket.recv(decode=False))
        match message.WhichOneof("type"):
            case "new_session" if not message.metadata.run.fragment_ids:
                self._session_id = message.new_session.initialize.session_id or self._session_id
                self._elements, self._progress_fragment_id = [], None
            case "navigation":
                self._page_hash = message.navigation.page_script_hash
            case "page_info_changed":
                self._query_string = message.page_info_changed.query_string
            case "auto_rerun" if message.auto_rerun.interval in POLL_INTERVALS:
                self._poll_interval = message.auto_rerun.interval
                self._progress_fragment_id = message.auto_rerun.fragment_id
            case "delta" if message.delta.HasField("new_element"):
                self._elements.append(message.delta.new_element)
        return message
