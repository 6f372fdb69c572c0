// A focused slider or select box consumes PageUp and PageDown, which a presentation remote sends.
window.addEventListener(
  "keydown",
  (event) => {
    const buttonKey = { PageUp: "learn-back", PageDown: "learn-next" }[event.key];
    const button = buttonKey && document.querySelector(`.st-key-${buttonKey} button`);
    if (button) {
      event.preventDefault();
      event.stopImmediatePropagation();
      button.click();
    }
  },
  true,
);
