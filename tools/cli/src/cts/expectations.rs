//! The outcomes that a user expects: lines of `PATTERN OUTCOME[,OUTCOME...]`.

use std::fs;
use std::path::Path;

use glob::Pattern;

use super::outcome::Outcome;
use super::report::Report;
use super::{about, selection};

/// The lines of the file, if there is one.
pub struct Expectations(Option<Vec<(Pattern, Vec<Outcome>)>>);

impl Expectations {
    pub fn read(path: Option<&Path>) -> Result<Self, String> {
        let Some(path) = path else {
            return Ok(Self(None));
        };
        let bytes = fs::read(path).map_err(about(path))?;
        if bytes.contains(&0) {
            return Err(about(path)("it is UTF-16 or binary: save it as UTF-8"));
        }
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        let mut rules = Vec::new();
        for (line, number) in text
            .trim_start_matches('\u{feff}')
            .split(['\n', '\r'])
            .zip(1..)
        {
            let line = line.split('#').next().unwrap_or_default().trim();
            if !line.is_empty() {
                let place = |problem| format!("{}:{number}: {problem}", path.display());
                rules.push(parse(line).map_err(place)?);
            }
        }
        Ok(Self(Some(rules)))
    }

    /// What was expected of `test`, if that is not what happened.
    pub fn missed(&self, test: &str, outcome: Outcome) -> Option<String> {
        let expected = match &self.0 {
            _ if outcome == Outcome::NotRun => return None,
            None if !outcome.is_bad() => return None,
            rules => {
                let mut rules = rules.iter().flatten();
                let rule = rules.rfind(|(pattern, _)| selection::names(pattern, test));
                rule.map_or(&[Outcome::Passed][..], |(_, outcomes)| outcomes)
            }
        };
        let names: Vec<_> = expected.iter().map(|outcome| outcome.name()).collect();
        (!expected.contains(&outcome)).then(|| names.join(" or "))
    }
}

fn parse(line: &str) -> Result<(Pattern, Vec<Outcome>), String> {
    let (pattern, outcomes) = line
        .split_once(char::is_whitespace)
        .ok_or("expected a test and an outcome, such as: api/get_kernel_info failed")?;
    let known = || {
        Outcome::ALL
            .into_iter()
            .filter(|&outcome| outcome != Outcome::NotRun)
    };
    let outcome = |name: &str| {
        known()
            .find(|outcome| outcome.name() == name)
            .ok_or_else(|| {
                let names: Vec<_> = known().map(Outcome::name).collect();
                format!("{name:?} is none of {}", names.join(", "))
            })
    };
    Ok((
        Pattern::new(pattern).map_err(|error| format!("{pattern}: {}", error.msg))?,
        outcomes
            .split(',')
            .map(str::trim)
            .map(outcome)
            .collect::<Result<_, _>>()?,
    ))
}

/// The file under which all of a report's outcomes are expected.
pub fn render(report: &Report) -> String {
    let mut text =
        String::from("# Every outcome but a pass. A copy of this file serves --expect.\n");
    for row in &report.rows {
        let outcomes = match row.history.outcome() {
            Outcome::Passed | Outcome::NotRun => continue,
            Outcome::Flaky => "flaky,passed",
            outcome => outcome.name(),
        };
        let pattern = Pattern::escape(&row.test).replace(
            |c: char| c.is_whitespace() || c.is_control() || c == '#',
            "?",
        );
        text += &format!("{pattern} {outcomes}\n");
    }
    text
}
