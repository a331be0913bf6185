//! What a person sees, through a pseudo-terminal.

use std::{
    fs::File,
    io::{Read, Write},
    process::Command,
    sync::mpsc,
};

use rondo_test_support::{PATIENCE, Process, npm_bin};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::{Server, script};

struct Terminal {
    process: Process,
    keyboard: File,
    output: mpsc::Receiver<Vec<u8>>,
    unread: String,
}

impl Terminal {
    fn run(mut command: Command) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let side = || File::options().read(true).write(true).open(&path).unwrap();
        command.stdin(side()).stdout(side()).stderr(side()).env("TERM", "xterm");
        let (process, keyboard) = (Process::spawn(&mut command), File::from(master));
        let (mut screen, (sender, output)) = (keyboard.try_clone().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = screen.read(&mut buffer) {
                sender.send(buffer[..read].to_vec()).ok();
            }
        });
        Self { process, keyboard, output, unread: String::new() }
    }

    #[track_caller]
    fn see(&mut self, text: &str) -> &mut Self {
        while !self.unread.contains(text) {
            let Ok(more) = self.output.recv_timeout(PATIENCE) else {
                panic!("{text:?} is not in {:?}", self.unread);
            };
            self.unread += &String::from_utf8_lossy(&more);
        }
        self.unread = self.unread.split_once(text).unwrap().1.into();
        self
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }
}

#[test]
fn a_form_has_choices_validation_and_defaults_and_names_the_server() {
    for revision in ["2026-07-28", "2025-11-25"] {
        let server = Server::stdio(&script("asking-server.mjs"));
        let command = server.command(&["call", "order", "dish=soup", "--revision", revision]);
        let mut terminal = Terminal::run(command);
        terminal.see("kitchen asks: How much soup?").see("2) large").see("size:").press("\n");
        terminal.see("it is required").press("huge\n").see("not a choice").press("2\n");
        terminal.see("count (integer):").press("10\n").see("Not valid").press("3\n");
        terminal.see("note [none]:").press("\n").see("Send this answer?").press("\n");
        terminal.see("Send this answer?").press("y\n").see("3 large soup, note: none");
        assert!(terminal.process.exit_status().success());
    }
}

#[test]
fn a_url_is_shown_in_full_and_the_end_of_input_dismisses() {
    let mut terminal =
        Terminal::run(Server::stdio(&script("asking-server.mjs")).command(&["call", "pay"]));
    terminal.see("https://pay.example/1").see("Agree?").press("no\n");
    terminal.see("Tip?").see("Send this answer?").press("\x04").see("decline cancel");
}

#[test]
fn progress_is_a_bar_and_a_list_is_a_table() {
    let server = Server::stdio(&npm_bin("mcp-server-everything"));
    let call = server.command(&["call", "trigger-long-running-operation", "duration=1", "steps=2"]);
    Terminal::run(call).see("[====").see("%").see("completed");
    Terminal::run(server.command(&["list"])).see("NAME  ").see("ARGUMENTS  ").see("echo  ");
}
