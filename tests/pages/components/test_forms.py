from streamlit.testing.v1 import AppTest

import imputers


def render_all_method_forms():
    import streamlit as st

    import imputers
    from pages.components.forms import render_method_settings

    params = st.session_state.setdefault("params", {name: {} for name in imputers.methods()})
    for name, method in imputers.methods().items():
        render_method_settings(method, name, params[name], params[name].__setitem__, ["a", "b"])


def test_every_setting_has_a_widget_that_starts_at_its_default():
    page = AppTest.from_function(render_all_method_forms, default_timeout=90).run()

    assert not page.exception
    assert page.session_state.params == {name: {} for name in imputers.methods()}
    widgets = [*page.number_input, *page.selectbox, *page.toggle, *page.text_input, *page.multiselect]
    assert len(widgets) == sum(len(method.settings()) for method in imputers.methods().values())


def test_changed_setting_is_returned():
    page = AppTest.from_function(render_all_method_forms, default_timeout=90).run()

    next(widget for widget in page.number_input if widget.key.startswith("pmm.donors")).set_value(9).run()

    assert page.session_state.params["pmm"] == {"donors": 9}
