//! Headless Chromium, driven through its DevTools protocol over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::Scratch;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --disable-dev-shm-usage --window-size=1280,1400";

pub struct Browser {
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session: Option<String>,
    calls: u64,
    events: Vec<Value>,
    profile: Scratch,
}

impl Browser {
    pub fn start() -> Self {
        let profile = Scratch::new();
        let is_root = std::fs::metadata("/proc/self").unwrap().uid() == 0;
        // The protocol is on descriptors 3 and 4.
        let mut chromium = Command::new("sh")
            .args(["-c", r#"exec timeout 15m chromium "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"])
            .args(FLAGS.split(' '))
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path("").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(profile.path("log")).unwrap())
            .spawn()
            .unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut browser =
            Self { chromium, replies, session: None, calls: 0, events: vec![], profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session =
            browser.call("Target.attachToTarget", attach)["sessionId"].as_str().map(Into::into);
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    pub fn open(&mut self, page: &Path) {
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        while self.count("Page.loadEventFired") == 0 {
            self.receive();
        }
        assert_eq!(self.count("Network.requestWillBeSent"), 1, "the page loads something");
    }

    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let reply =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert_eq!(reply["exceptionDetails"], Value::Null, "{expression}");
        reply["result"]["value"].clone()
    }

    /// The text of all that match, one to a line.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({selector:?})]");
        let text = self.evaluate(&format!("{all}.map((node) => node.textContent).join('\\n')"));
        text.as_str().unwrap().into()
    }

    /// Scrolls to the element, and returns its left, top, width and height.
    pub fn place_of(&mut self, selector: &str) -> [f64; 4] {
        let script = format!(
            "{{ const node = document.querySelector({selector:?}); node.scrollIntoView({{block: 'nearest'}});
                const r = node.getBoundingClientRect(); [r.x, r.y, r.width, r.height] }}"
        );
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        self.drag(selector, (0.5, 0.5), (0.5, 0.5));
    }

    /// Between two points that are fractions of the element's size.
    pub fn drag(&mut self, selector: &str, from: (f64, f64), to: (f64, f64)) {
        let [left, top, width, height] = self.place_of(selector);
        for (kind, (x, y)) in [("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)] {
            let (x, y) = (left + x * width, top + y * height);
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press(&mut self, key: &str) {
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key}));
    }

    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).select()"));
        self.call("Input.insertText", json!({"text": text}));
    }

    fn count(&self, method: &str) -> usize {
        self.events.iter().filter(|event| event["method"] == method).count()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.as_str().into();
        }
        // If Chromium is gone, `receive` says why.
        let _ = write!(self.chromium.stdin.as_ref().unwrap(), "{message}\0");
        loop {
            let reply = self.receive();
            if reply["id"] == self.calls {
                assert_eq!(reply["error"], Value::Null, "{method}");
                return reply["result"].clone();
            }
        }
    }

    /// Fails the test if the page throws, logs an error or opens a dialog.
    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        let log = || std::fs::read_to_string(self.profile.path("log")).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium ended: {}", log());
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let method = message["method"].as_str().unwrap_or_default();
        let is_error = method == "Log.entryAdded" && message["params"]["entry"]["level"] == "error";
        let is_trouble =
            ["Runtime.exceptionThrown", "Page.javascriptDialogOpening"].contains(&method);
        assert!(!is_error && !is_trouble, "{message}");
        self.events.push(message.clone());
        message
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe is closed, which `wait` does.
    fn drop(&mut self) {
        let _ = self.chromium.wait();
    }
}
