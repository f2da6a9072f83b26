//! Why a process did not start. Tenants are told, so a cause that names a path is kept from them.

use std::{fmt::Display, io};

use skillgate_wire::{ErrorCode, Fault};

pub fn for_tenants(message: &str, cause: impl Display) -> io::Error {
    io::Error::other(Fault::because(ErrorCode::Unavailable, message, cause))
}

pub fn no_folder(cause: io::Error) -> io::Error {
    for_tenants("cannot make a temporary folder", cause)
}

pub fn no_volume(cause: io::Error) -> Fault {
    Fault::because(
        ErrorCode::Unavailable,
        "cannot use the session's volume",
        cause,
    )
}
