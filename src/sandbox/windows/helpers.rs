//! Modules that Node and Python load first, which keep them off what a Windows sandbox breaks.

use std::fs;
use std::io;
use std::path::PathBuf;

use super::loan::Loan;
use crate::os::windows::spawn::Restraint;
use crate::protocol::session::Env;

const FOR_NODE: &str = "captured-output.cjs";
const FILES: [(&str, &str); 2] = [
    (
        FOR_NODE,
        include_str!("../../../assets/windows/captured-output.cjs"),
    ),
    (
        "sitecustomize.py",
        include_str!("../../../assets/windows/sitecustomize.py"),
    ),
];

/// No command can write there.
pub fn folder(loan: &Loan) -> PathBuf {
    loan.folder.join("helpers")
}

/// Each is compared with its original before every command.
pub fn install(loan: &Loan) -> io::Result<()> {
    let folder = folder(loan);
    fs::create_dir_all(&folder)?;
    for (name, original) in FILES {
        let path = folder.join(name);
        if fs::read(&path).ok().as_deref() != Some(original.as_bytes()) {
            fs::write(path, original)?;
        }
    }
    Ok(())
}

pub fn announce(loan: &Loan, restraint: &Restraint, env: &mut Env) {
    let folder = folder(loan);
    let mut put_first = |name: &str, first: String, separator: &str| {
        let rest = env.get(name).map(|rest| format!("{separator}{rest}"));
        env.insert(name.to_owned(), first + &rest.unwrap_or_default());
    };
    // Between its quotes Node takes a backslash for an escape.
    let module = folder.join(FOR_NODE).to_string_lossy().replace('\\', "/");
    let options = match restraint {
        // To follow links Node looks at each folder up to the drive's root, which is not the user's to lend.
        Restraint::Container { .. } => "--preserve-symlinks --preserve-symlinks-main ",
        Restraint::Token(_) => "",
    };
    put_first(
        "NODE_OPTIONS",
        format!("{options}--require \"{module}\""),
        " ",
    );
    put_first("PYTHONPATH", folder.to_string_lossy().into_owned(), ";");
}
