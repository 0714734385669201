//! The server, as a script sees it. `web/tests` visits its page in a browser.

use crate::common::{ask, assert_fails, assert_near, call, fabricsim, number};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

const RING: &str = "node.nic_bandwidth = '200Gbps'
    fabric = { kind = 'ring', nodes = 8 }
    workload.size = '14GB'\n";
/// It would run for many minutes.
const LONG: &str = "include = 'dgx-h100'\nfabric.nodes = 64\nengine.level = 'packet'";
const OWN_HOST: &str = "Host: 127.0.0.1\r\n";
const AS_PAGE: &str = "Host: localhost:9\r\nOrigin: http://localhost:9\r\n\
                       Accept: application/x-ndjson\r\n";

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(folder: &Path) -> Self {
        let mut process = Command::new(env!("CARGO_BIN_EXE_fabricsim"))
            .args(["serve", "--port", "0", "--no-open"])
            .current_dir(folder)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next();
        let address = line.unwrap().unwrap().replace("http:", "").replace('/', "");
        Self { process, address }
    }

    /// HTTP/1.0 keeps the answer free of chunks.
    fn send(&self, command: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let length = body.len();
        let head = format!("POST /api/{command} HTTP/1.0\r\n{headers}Content-Length: {length}");
        stream
            .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream
    }

    /// The status, and the last JSON value of the answer.
    fn post(&self, command: &str, headers: &str, body: &str) -> (u16, Value) {
        let mut answer = String::new();
        self.send(command, headers, body)
            .read_to_string(&mut answer)
            .unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        let last = serde_json::Deserializer::from_str(body).into_iter().last();
        (head[9..12].parse().unwrap(), last.unwrap().unwrap())
    }

    fn ask(&self, command: &str, body: Value) -> (u16, Value) {
        self.post(command, OWN_HOST, &body.to_string())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn server() -> Server {
    Server::start(Path::new(env!("CARGO_TARGET_TMPDIR")))
}

#[test]
fn commands_answer_with_their_json() {
    let server = server();
    for command in ["run", "estimate", "show", "explain", "bench"] {
        let answer = server.ask(command, json!({ "scenario": RING }));
        assert_eq!(answer, (200, ask(command, RING, &[])), "{command}");
    }
    let body = json!({ "scenario": RING, "other": RING.replace('8', "2") });
    assert_near(
        number(&server.ask("compare", body).1["ratio"]),
        0.56 / 0.98,
        1e-9,
    );
    let body = json!({ "scenario": RING, "options": { "grid": { "fabric.nodes": [4, 2] } } });
    assert_eq!(server.ask("sweep", body).1["best"]["fabric.nodes"], 2);
}

#[test]
fn a_bad_request_is_named_and_the_next_is_answered() {
    let server = server();
    let scenario = |text: &str| json!({ "scenario": text }).to_string();
    let with_folder = json!({ "scenario": RING, "options": { "out": "x" } }).to_string();
    for (command, body, status, word) in [
        (
            "run",
            scenario(&RING.replace("nodes", "nodse")),
            400,
            "`nodes`",
        ),
        (
            "run",
            scenario(&RING.replace('8', "20000")),
            400,
            "limit of 16384",
        ),
        (
            "run",
            scenario(&format!("{RING}impairment.loss = 1")),
            400,
            "gave up",
        ),
        (
            "run",
            scenario(&format!("a = {}", "[".repeat(100_000))),
            400,
            "TOML",
        ),
        ("run", " ".repeat((8 << 20) + 1), 413, "8 MiB"),
        ("run", RING.to_owned(), 400, "send JSON"),
        ("run", "{}".to_owned(), 400, "scenario is missing"),
        ("accept", scenario(RING), 400, "no file"),
        ("sweep", with_folder, 400, "`out`"),
        ("serve", scenario(RING), 400, "not a command"),
    ] {
        let answer = server.post(command, OWN_HOST, &body);
        assert_eq!(answer.0, status, "{word}");
        assert!(
            answer.1["error"].as_str().unwrap().contains(word),
            "{answer:?}"
        );
    }
    assert_eq!(server.ask("run", json!({ "scenario": RING })).0, 200);
}

#[test]
fn options_have_the_limits_of_the_command_line_and_slurm_is_out_of_reach() {
    let server = server();
    let grid = format!("{RING}sweep.seed = [1]");
    let sweep =
        |options: Value| server.ask("sweep", json!({ "scenario": grid, "options": options }));
    assert_eq!(sweep(json!({ "jobs": 256 })).0, 200);
    let (status, answer) = sweep(json!({ "jobs": 4097 }));
    let reason = "write a count from 1 to 4096";
    assert_eq!(
        (status, &answer["error"]),
        (400, &json!(format!("jobs: {reason}")))
    );
    let in_shell = call("sweep", &grid, &["--out", "out", "--jobs", "4097"]);
    assert_fails(&in_shell, 2, &[&format!("--jobs: {reason}")]);
    assert_eq!(sweep(json!({ "slurm": true })).1["key"], "slurm");
}

#[test]
fn only_its_own_page_may_use_it() {
    let server = server();
    for headers in [
        "",
        "Host: elsewhere.invalid\r\n",
        "Host: localhost.elsewhere.invalid\r\n",
        "Host: localhost\r\nOrigin: null\r\n",
        "Host: localhost:1\r\nOrigin: http://localhost:2\r\n",
    ] {
        assert_eq!(server.post("show", headers, "{}").0, 403, "{headers}");
    }
    assert_eq!(server.post("show", AS_PAGE, "{}").0, 200);
}

#[test]
#[cfg(unix)]
fn every_key_that_names_a_file_is_kept_below_the_working_folder() {
    let outer = tempfile::tempdir().unwrap();
    let folder = outer.path().join("work");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(outer.path().join("secret"), RING).unwrap();
    std::fs::write(folder.join("ring.toml"), RING).unwrap();
    for link in ["link", "trace.0.et", "config.json"] {
        std::os::unix::fs::symlink("../secret", folder.join(link)).unwrap();
    }
    let server = Server::start(&folder);
    let refuses = |command: &str, text: String| {
        let (status, answer) = server.ask(command, json!({ "scenario": text }));
        assert_eq!(status, 400, "{text}");
        assert!(
            answer["error"].as_str().unwrap().contains("outside"),
            "{text}: {answer}"
        );
    };
    let absolute = outer.path().join("secret");
    for path in [
        "../secret",
        "../missing",
        "link",
        absolute.to_str().unwrap(),
    ] {
        for text in [
            "include = 'PATH'",
            "workload = { kind = 'training', model = 'PATH' }",
            "workload = { kind = 'trace', path = 'PATH' }",
            "workload = { kind = 'flows', pattern = 'poisson', sizes = 'PATH' }",
            "workload.schedule = 'PATH'",
            "impairment.jitter = { distribution = 'empirical', file = 'PATH' }",
        ] {
            refuses("show", text.replace("PATH", path));
        }
        refuses(
            "sweep",
            format!("variant = [{{ name = 'a', include = '{path}' }}]"),
        );
    }
    refuses(
        "show",
        "workload = { kind = 'trace', path = 'trace' }".to_owned(),
    );
    refuses(
        "show",
        "workload = { kind = 'training', model = '.' }".to_owned(),
    );
    assert_eq!(
        server
            .ask("run", json!({ "scenario": "include = 'ring.toml'" }))
            .0,
        200
    );
    let output = fabricsim(&folder)
        .args(["serve", "../secret"])
        .output()
        .unwrap();
    assert_fails(&output, 2, &["outside"]);
}

#[test]
fn work_whose_client_has_gone_gives_up_its_turn() {
    let server = server();
    let body = json!({ "scenario": LONG }).to_string();
    // More are left than may run at once, so each needs the turn of an earlier one.
    for _ in 0..10 {
        let mut lines = BufReader::new(server.send("run", AS_PAGE, &body)).lines();
        assert!(lines.any(|line| line.unwrap().contains("progress")));
    }
    assert_eq!(server.ask("run", json!({ "scenario": RING })).0, 200);
}

#[test]
fn the_rings_messages_hold_all_resends_and_complete_every_sum() {
    let server = server();
    for settings in ["engine.level = 'packet'", "engine.level = 'chunk'"] {
        let scenario = format!(
            "{}{settings}\nimpairment.loss = '1%'\nstraggler = {{ ranks = [5], delay = '1ms' }}",
            RING.replace("14GB", "8MB")
        );
        let body = json!({ "scenario": scenario, "options": { "views": ["ring"] } });
        let (_, answer) = server.post("run", AS_PAGE, &body.to_string());
        assert_eq!(answer["ring"]["stragglers"], json!([5]));
        let ring = &answer["ring"]["rings"]["0"];
        assert_near(
            number(&ring["time_s"]),
            number(&answer["result"]["time_s"]),
            1e-9,
        );
        let mut resent = 0.0;
        for (index, step) in ring["steps"].as_array().unwrap().iter().enumerate() {
            for message in step["messages"].as_array().unwrap() {
                assert_eq!(message[4], (index + 2).min(8));
                resent += number(&message[3]);
            }
        }
        assert!(resent > 100.0);
        assert_near(
            resent,
            number(&answer["result"]["counters"]["resent_packets"]),
            0.02,
        );
    }
}
