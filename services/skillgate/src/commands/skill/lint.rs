use std::process::ExitCode;

use skillgate_manifest::{Catalog, Level, Note};

use crate::{
    commands::Outcome,
    terminal,
    terminal::{BAD, CAUTION, count, visible},
};

struct Finding<'a> {
    path: &'a str,
    note: Note,
    is_error: bool,
}

pub fn run(catalog: &Catalog, strict: bool) -> Outcome {
    let mut findings = Vec::new();
    for (refusals, is_error) in [(&catalog.refused, true), (&catalog.shadowed, false)] {
        findings.extend(refusals.iter().map(|refusal| Finding {
            path: &refusal.path,
            note: refusal.note(),
            is_error,
        }));
    }
    for skill in catalog.skills.iter().map(|listed| &listed.skill) {
        // The standard applies to files, and inline and bundled skills have none that the user can
        // edit.
        let is_file = !matches!(skill.level, Level::Config | Level::Bundled);
        let errors = if strict && is_file {
            skill.strict_violations()
        } else {
            Vec::new()
        };
        let warnings: Vec<Note> = skill
            .warnings
            .iter()
            .filter(|note| !errors.contains(note))
            .cloned()
            .collect();
        for (notes, is_error) in [(errors, true), (warnings, false)] {
            findings.extend(notes.into_iter().map(|note| Finding {
                path: &skill.path,
                note,
                is_error,
            }));
        }
    }
    findings.sort_by_key(|finding| (finding.path, finding.note.line));

    let errors = findings.iter().filter(|finding| finding.is_error).count();
    let mut text: String = findings.iter().map(line).collect();
    let totals = [
        (catalog.skills.len(), "skill"),
        (errors, "error"),
        (findings.len() - errors, "warning"),
    ];
    text.push_str(&totals.map(|(number, noun)| count(number, noun)).join(", "));
    terminal::print(&(text + "\n"))?;
    Ok(ExitCode::from(u8::from(errors > 0)))
}

/// The `file:line: severity: message` that editors and CI systems link to the source.
fn line(finding: &Finding<'_>) -> String {
    let Finding { path, note, .. } = finding;
    let (style, severity) = if finding.is_error {
        (BAD, "error")
    } else {
        (CAUTION, "warning")
    };
    let line = note.line.map(|line| format!(":{line}")).unwrap_or_default();
    format!(
        "{}{line}: {style}{severity}:{style:#} {}\n",
        visible(path),
        visible(&note.message)
    )
}
