//! What gets copied from a terminal or a chat along with the text of a file.

/// Empties the shell prompts and code fences above pasted text, and drops those below it.
pub(crate) fn without_paste_marks(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let is_data = |line: &&str| !is_paste_mark(line.trim());
    let first = lines.iter().position(is_data).unwrap_or(0);
    let end = lines
        .iter()
        .rposition(is_data)
        .map_or(lines.len(), |last| last + 1);
    "\n".repeat(first) + &lines[first..end].join("\n")
}

fn is_paste_mark(line: &str) -> bool {
    let may_be_data = line.contains(['=', '"', '\'', '{']);
    line.is_empty() || line.starts_with("```") || (is_prompt(line) && !may_be_data)
}

/// Whether the line starts like `$ cat`, `PS C:\>` or `me@login1:~$`.
fn is_prompt(line: &str) -> bool {
    let has_login = line
        .split_once(['$', '#', '%'])
        .is_some_and(|(before, _)| before.contains('@'));
    has_login
        || ["$", "> ", "% ", "PS "]
            .iter()
            .any(|start| line.starts_with(start))
}
