//! Searching contents, with ripgrep's libraries.
//!
//! Files are searched in parallel, a batch at a time, and reported in the order of the walk. So the
//! result is the same in every call, and the search stops soon after its page is full.

use std::{
    io::{self, Read},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use rayon::prelude::*;
use rondo_mcp::{Context, Result, Tool, folders::Entry};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    call::{Call, reading},
    globs::Globs,
    output::{Page, Text},
    search::Survey,
};

const DEFAULT_LINES: usize = 1000;
/// A longer line is shown only around its first match.
const SHOWN_LINE: usize = 500;
const LONGEST_LINE: usize = 32 << 20;
const BATCH_FILES: usize = 1024;
/// Each directory in a batch holds a handle open.
const BATCH_DIRECTORIES: usize = 32;
/// How much a batch may find ahead of its turn.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Grep {
    /// The file or directory to search. The default is the first allowed directory
    path: Option<String>,
    /// A regular expression in ripgrep's syntax, matched within each line
    #[schemars(length(max = 65_536))]
    pattern: String,
    /// Search only the files that match this glob, such as `*.rs`, `src/**` or `!*.md`
    glob: Option<String>,
    /// Globs for files and directories to leave out
    #[serde(default)]
    exclude_patterns: Vec<String>,
    #[serde(default)]
    ignore_case: bool,
    /// Take the pattern as plain text
    #[serde(default)]
    literal: bool,
    /// Show this many lines before and after each match
    #[schemars(range(max = 100))]
    context: Option<usize>,
    /// Give at most this many lines. The default is 1000
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    /// Skip this many lines, as the note on a cut result says
    offset: Option<usize>,
}

pub(crate) fn tool() -> Tool {
    reading("grep", "Search Contents", grep).description(
        "Search the contents of files for a regular expression. Each matching line is given as \
         PATH:LINE:TEXT, and a line of context as PATH-LINE-TEXT. Binary files are left out.",
    )
}

fn grep(call: &Call, grep: Grep) -> Result<Text> {
    let search = Search::new(&call.cx, &grep)?;
    let top = call.find(grep.path.as_deref().unwrap_or("."))?;
    let mut page = call.page(grep.offset).at_most(grep.limit.unwrap_or(DEFAULT_LINES));
    if top.is_dir() {
        let glob = grep.glob.as_deref().filter(|glob| !glob.is_empty());
        let negated = glob.and_then(|glob| glob.strip_prefix('!'));
        let wanted = Globs::at_any_depth(glob.filter(|_| negated.is_none()).into_iter())?;
        let excluded = grep.exclude_patterns.iter().map(String::as_str).chain(negated);
        let mut survey = Survey::new(call, &top, Globs::at_any_depth(excluded)?)?;
        let mut batch = next_batch(&mut survey, &wanted)?;
        while !batch.is_empty() {
            let (found, next) =
                rayon::join(|| search.ahead(&batch), || next_batch(&mut survey, &wanted));
            if !search.report(&batch, found, &mut page) {
                break;
            }
            batch = next?;
        }
    } else {
        // Of a file that was named, it must be said why it cannot be searched.
        top.read_excerpt(0, 4096)?;
        search.report(&[top], vec![None], &mut page);
    }
    Ok(page.finish("No matches found"))
}

fn next_batch(survey: &mut Survey<'_>, wanted: &Globs) -> Result<Vec<Entry>> {
    let (mut batch, mut directories) = (Vec::new(), 0);
    while (batch.is_empty() || batch.len() < BATCH_FILES && directories < BATCH_DIRECTORIES)
        && let Some(entry) = survey.next()?
    {
        if entry.is_dir() {
            directories += 1;
        } else if !entry.is_link()
            && (wanted.is_empty() || wanted.is_match(survey.relative(&entry)))
        {
            batch.push(entry);
        }
    }
    Ok(batch)
}

struct Search<'a> {
    cx: &'a Context,
    matcher: RegexMatcher,
    searcher: SearcherBuilder,
}

impl<'a> Search<'a> {
    fn new(cx: &'a Context, grep: &Grep) -> Result<Self> {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(grep.ignore_case)
            .fixed_strings(grep.literal)
            .multi_line(true)
            .crlf(true)
            .size_limit(10 << 20)
            .dfa_size_limit(10 << 20)
            .build(&grep.pattern)?;
        let mut searcher = SearcherBuilder::new();
        searcher
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(LONGEST_LINE))
            .before_context(grep.context.unwrap_or(0))
            .after_context(grep.context.unwrap_or(0));
        Ok(Self { cx, matcher, searcher })
    }

    /// The lines of each file, or `None` where there was no room to keep them.
    fn ahead(&self, batch: &[Entry]) -> Vec<Option<Vec<String>>> {
        let kept = AtomicUsize::new(0);
        let search = |searcher: &mut Searcher, file| {
            let mut lines = Vec::new();
            let keep = |line: String| {
                let bytes = line.len();
                lines.push(line);
                kept.fetch_add(bytes, Relaxed) < BATCH_BYTES
            };
            let whole = kept.load(Relaxed) < BATCH_BYTES && self.file(searcher, file, keep);
            whole.then_some(lines)
        };
        batch.par_iter().with_min_len(32).map_init(|| self.searcher.build(), search).collect()
    }

    /// Puts a batch on the page, and says whether there is room for more.
    fn report(&self, batch: &[Entry], found: Vec<Option<Vec<String>>>, page: &mut Page) -> bool {
        let mut searcher = self.searcher.build();
        batch.iter().zip(found).all(|(file, lines)| match lines {
            Some(lines) => lines.iter().all(|line| page.push(line)),
            None => self.file(&mut searcher, file, |line| page.push(&line)),
        })
    }

    /// Gives `take` each line to show until it refuses, and says whether it took all.
    fn file(
        &self,
        searcher: &mut Searcher,
        file: &Entry,
        take: impl FnMut(String) -> bool,
    ) -> bool {
        let matcher = &self.matcher;
        let mut lines = Lines { path: file.path(), matcher, take, wanted: true };
        let searched = match file.open() {
            Ok(open) => searcher.search_reader(matcher, Cancellable(open, self.cx), &mut lines),
            Err(error) if error.is_passed_over() => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        };
        match searched {
            Ok(()) => lines.wanted,
            Err(_) if self.cx.is_cancelled() => false,
            Err(error) => {
                (lines.take)(format!("{}: not searched to its end: {error}", file.path()))
            }
        }
    }
}

struct Cancellable<'a, R>(R, &'a Context);

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("cancelled")) } else { self.0.read(buffer) }
    }
}

struct Lines<'a, F> {
    path: &'a str,
    matcher: &'a RegexMatcher,
    take: F,
    wanted: bool,
}

impl<F: FnMut(String) -> bool> Lines<'_, F> {
    fn show(&mut self, mark: char, number: Option<u64>, bytes: &[u8]) -> io::Result<bool> {
        let text = str::from_utf8(bytes).unwrap_or("(this line is not UTF-8)");
        let text = text.trim_end_matches(['\r', '\n']);
        let first = || self.matcher.find(text.as_bytes()).ok().flatten().map_or(0, |at| at.start());
        let start =
            if text.len() > SHOWN_LINE { first().saturating_sub(SHOWN_LINE / 4) } else { 0 };
        let [start, end] = [start, start + SHOWN_LINE].map(|at| text.floor_char_boundary(at));
        let [before, after] =
            [start > 0, end < text.len()].map(|cut| if cut { "[...]" } else { "" });
        let (path, number, text) = (self.path, number.unwrap_or_default(), &text[start..end]);
        self.wanted = (self.take)(format!("{path}{mark}{number}{mark}{before}{text}{after}"));
        Ok(self.wanted)
    }
}

impl<F: FnMut(String) -> bool> Sink for Lines<'_, F> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.show(':', line.line_number(), line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.show('-', line.line_number(), line.bytes())
    }
}
