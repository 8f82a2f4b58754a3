"""A driver for headless Chromium that uses its DevTools pipe."""

import base64
import json
import os
import shutil
import subprocess
from itertools import count

from tests.support import build_test_environment

CHROMIUM = next(filter(shutil.which, ("chromium-browser", "google-chrome")), "chromium")
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-smooth-scrolling",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowUp": 38, "ArrowDown": 40}


class Browser:
    def __init__(self, home):
        root_flags = ["--no-sandbox"] if os.geteuid() == 0 else []
        # Chromium expects the pipe on file descriptors 3 and 4.
        fd_redirect_prefix = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        self._process = subprocess.Popen(
            [
                *fd_redirect_prefix,
                CHROMIUM,
                *_FLAGS,
                *root_flags,
                f"--user-data-dir={home}/profile",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=build_test_environment(home),
        )
        self._request_ids = count()
        self._read_buffer = b""
        self._session = {}
        self._events = []
        target = self.send_command("Target.createTarget", url="about:blank")
        self._session = self.send_command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send_command(f"{domain}.enable")

    def close(self):
        """Close the pipe, which makes Chromium exit, and wait for the process."""
        self._process.communicate(timeout=30)

    def open_page(self, path, width=1240, height=900, scheme="light", fragment=""):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send_command("Emulation.setDeviceMetricsOverride", **size)
        media_features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send_command("Emulation.setEmulatedMedia", features=media_features)
        self._load_page("Page.navigate", url=path.as_uri() + fragment)

    def reload_page(self):
        self._load_page("Page.reload")

    def navigate_back(self):
        self.evaluate_script("new Promise(done => { onpopstate = () => done(); history.back() })")

    def edit_fragment(self, fragment):
        """Change the address of the open page to `fragment`, as a user does in the address bar."""
        self.evaluate_script(
            f"new Promise(done => {{ onhashchange = () => done(); location.hash = {fragment!r} }})"
        )

    def wait_until(self, condition):
        """Wait up to 10 seconds for the JavaScript expression `condition` to be true."""
        assert self.evaluate_script(
            "new Promise(done => { setTimeout(done, 10000, false);"
            f"const check = () => ({condition}) ? done(true) : requestAnimationFrame(check);"
            "check() })"
        ), condition

    def _load_page(self, method, **params):
        self._events.clear()
        self.send_command(method, **params)
        while not self.get_events("Page.loadEventFired"):
            self._events.append(self._receive_message())

    def evaluate_script(self, script):
        response = self.send_command(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in response, response
        return response["result"].get("value")

    def get_texts(self, selector):
        return self.evaluate_script(
            f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)"
        )

    def click_element(self, selector):
        self.evaluate_script(f"document.querySelector({selector!r}).click()")

    def fill_control(self, name, value):
        control = f"document.querySelector('[name={name}]')"
        self.evaluate_script(f"{control}.value = {value!r}")
        self.evaluate_script(f"{control}.dispatchEvent(new Event('input', {{bubbles: true}}))")

    def get_visible_texts(self, selector):
        visible_elements = (
            f"[...document.querySelectorAll({selector!r})].filter(e => e.checkVisibility())"
        )
        return self.evaluate_script(f"{visible_elements}.map(e => e.textContent)")

    def get_bounding_box(self, selector):
        return self.evaluate_script(
            f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()"
        )

    def focus_element(self, selector):
        self.evaluate_script(f"document.querySelector({selector!r}).focus()")

    def get_focused_label(self):
        return self.evaluate_script(
            "document.activeElement.ariaLabel ?? document.activeElement.textContent"
        )

    def press_keys(self, *keys):
        for key in keys:
            key_params = {"key": key, "windowsVirtualKeyCode": _KEY_CODES.get(key, 0)}
            text_params = {"text": "\r"} if key == "Enter" else {}
            self.send_command("Input.dispatchKeyEvent", type="keyDown", **key_params, **text_params)
            self.send_command("Input.dispatchKeyEvent", type="keyUp", **key_params)

    def drag_mouse(self, start, end):
        for event_type, (x, y) in (
            ("mousePressed", start),
            ("mouseMoved", end),
            ("mouseReleased", end),
        ):
            self.send_command(
                "Input.dispatchMouseEvent", type=event_type, x=x, y=y, button="left", clickCount=1
            )

    def take_screenshot(self):
        return base64.b64decode(self.send_command("Page.captureScreenshot")["data"])

    def get_events(self, *methods):
        return [event["params"] for event in self._events if event.get("method") in methods]

    def send_command(self, method, **params):
        request = {
            "id": next(self._request_ids),
            "method": method,
            "params": params,
            **self._session,
        }
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive_message()).get("id") != request["id"]:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _receive_message(self):
        while b"\0" not in self._read_buffer:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium exited unexpectedly"
            self._read_buffer += chunk
        message, _, self._read_buffer = self._read_buffer.partition(b"\0")
        return json.loads(message)
