//! Files, folders and pipes that only this user can open.

use std::ffi::{OsStr, c_void};
use std::fs::File;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_KERNEL_OBJECT,
};
use windows_sys::Win32::Security::{
    GetTokenInformation, OWNER_SECURITY_INFORMATION, PSID, SECURITY_ATTRIBUTES, TOKEN_QUERY,
    TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_SHARE_DELETE,
    FILE_SHARE_READ, FILE_SHARE_WRITE,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{check, own};

/// Memory that the system has allocated for this process.
struct LocalMemory(*mut c_void);

impl Drop for LocalMemory {
    fn drop(&mut self) {
        // SAFETY: the pointer is null, or from `LocalAlloc` and freed nowhere else.
        unsafe { LocalFree(self.0) };
    }
}

fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// A path for a system call. Its folder is in the form that may be longer than 260 characters.
fn wide_path(path: &Path) -> Vec<u16> {
    let long = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    wide(long().as_deref().unwrap_or(path))
}

/// A security id as text, such as `S-1-5-21-…`.
///
/// # Safety
/// `id` must point to a security id.
unsafe fn id_text(id: PSID) -> io::Result<String> {
    let mut text = ptr::null_mut();
    // SAFETY: the call stores the address of a string that ends with 0.
    unsafe {
        check(ConvertSidToStringSidW(id, &raw mut text))?;
        let _memory = LocalMemory(text.cast());
        let units = (0..).map(|at| *text.add(at)).take_while(|unit| *unit != 0);
        Ok(String::from_utf16_lossy(&Vec::from_iter(units)))
    }
}

fn user_id() -> io::Result<String> {
    // The record is followed by the id itself, which has at most 68 bytes.
    let (mut token, mut record, mut length) = (ptr::null_mut(), [0_usize; 32], 0);
    let size = size_of_val(&record) as u32;
    // SAFETY: each pointer is to a live value of the stated size, and the token's handle is new.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token))?;
        let (token, record) = (own(token)?, record.as_mut_ptr());
        let token = token.as_raw_handle();
        check(GetTokenInformation(token, TokenUser, record.cast(), size, &raw mut length))?;
        id_text((*record.cast::<TOKEN_USER>()).User.Sid)
    }
}

/// Security attributes that give this user all access, give nobody else any, and inherit nothing.
pub struct OwnerOnly {
    attributes: SECURITY_ATTRIBUTES,
    _descriptor: LocalMemory,
}

impl OwnerOnly {
    /// Builds them for the user of this process.
    pub fn new() -> io::Result<Self> {
        let (user, mut descriptor) = (user_id()?, ptr::null_mut());
        let text = wide(format!("O:{user}D:P(A;OICI;FA;;;{user})"));
        // SAFETY: the text ends with 0, and the size need not be stored.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &raw mut descriptor,
                ptr::null_mut(),
            )
        })?;
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor,
            bInheritHandle: 0,
        };
        Ok(Self { attributes, _descriptor: LocalMemory(descriptor) })
    }

    /// The `SECURITY_ATTRIBUTES`, which live as long as this value.
    pub fn as_ptr(&self) -> *const SECURITY_ATTRIBUTES {
        &raw const self.attributes
    }
}

/// Whether this user owns the object, such as a pipe, that `handle` refers to.
pub fn is_owned_by_user(handle: &impl AsHandle) -> io::Result<bool> {
    let (mut owner, mut descriptor) = (ptr::null_mut(), LocalMemory(ptr::null_mut()));
    // SAFETY: the handle is open, and `owner` points into `descriptor`, which outlives its use.
    unsafe {
        let status = GetSecurityInfo(
            handle.as_handle().as_raw_handle(),
            SE_KERNEL_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &raw mut owner,
            ptr::null_mut(),
            ptr::null_mut(),
            ptr::null_mut(),
            &raw mut descriptor.0,
        );
        match status {
            0 => Ok(!owner.is_null() && id_text(owner)? == user_id()?),
            _ => Err(io::Error::from_raw_os_error(status.cast_signed())),
        }
    }
}

/// Creates a folder, and any above it, that only this user can access.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    let missing = dir.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.is_dir());
    for folder in Vec::from_iter(missing).into_iter().rev() {
        let (path, security) = (wide_path(folder), OwnerOnly::new()?);
        // SAFETY: the path ends with 0, and the attributes outlive the call.
        let created = check(unsafe { CreateDirectoryW(path.as_ptr(), security.as_ptr()) });
        created.or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// Creates a new file that only this user can access, whatever its folder allows.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    let (path, security) = (wide_path(path), OwnerOnly::new()?);
    // SAFETY: the path ends with 0, the attributes outlive the call, and the handle is new.
    let file = unsafe {
        own(CreateFileW(
            path.as_ptr(),
            GENERIC_READ | GENERIC_WRITE,
            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
            security.as_ptr(),
            CREATE_NEW,
            FILE_ATTRIBUTE_NORMAL,
            ptr::null_mut(),
        ))
    };
    file.map(File::from)
}
