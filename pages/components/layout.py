"""The layout that wraps every page."""

from pathlib import Path
from typing import Any

import streamlit as st

from gaplens.server.script_queue import script_queue
from gaplens.server.streamlit_internals import remove_stale_widgets
from imputers.errors import GaplensError
from pages.components.downloads import render_download_frames
from pages.components.job_progress import begin_script_run, end_script_run
from pages.components.markdown import render_error
from pages.components.navigation import StopPage
from pages.components.notices import render_expiry_warning, render_notices
from pages.components.sidebar import render_page_links, render_workspace_panel
from pages.components.widget_state import get_workspace

ICON_SVG = Path(__file__).with_name("icon.svg").read_text(encoding="utf-8")
STYLESHEET_PATH = Path(__file__).with_name("style.css")


@script_queue.acquire_lease()
def render_page(page: Any) -> None:
    # The browser would fetch a Material `page_icon` from Google.
    st.set_page_config(page_title=f"{page.title} · Gaplens", page_icon=ICON_SVG, layout="wide")
    st.html(STYLESHEET_PATH)
    workspace = get_workspace()
    requested_tab_id = st.query_params.get("tab")
    is_other_tab = requested_tab_id != workspace.tab_id
    if is_other_tab and page.url_path != "learn":
        st.query_params["tab"] = workspace.tab_id

    begin_script_run()
    with st.sidebar:
        render_page_links(ICON_SVG)
    render_download_frames()
    with st.container(key="notices"):
        render_notices(workspace, is_unknown_tab=bool(requested_tab_id) and is_other_tab)
    with st.container(key="expiry_check"):
        render_expiry_warning(workspace)
    try:
        page.run()
    except StopPage:
        pass
    except GaplensError as error:
        render_error(error)
    with st.sidebar:  # after the page, which may have changed the workspace
        render_workspace_panel()
    end_script_run()
    remove_stale_widgets()
