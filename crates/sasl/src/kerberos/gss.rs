//! MIT Kerberos's GSSAPI library (RFC 2744), loaded on first use, behind safe functions. Anything here but
//! [`Context::wrap`] and [`Context::unwrap`] may wait for a file or the KDC.
//!
//! Every call keeps the same contract: inputs are live values of the declared type, which the library only
//! reads and does not keep; optional arguments may be null; and each output lands in a [`Handle`] or a
//! [`Buffer`] that is released once.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::slice;
use std::sync::LazyLock;

use libloading::Library;

#[cfg(not(target_os = "macos"))]
const LIBRARY: &str = "libgssapi_krb5.so.2";
#[cfg(target_os = "macos")]
const LIBRARY: &str = "libgssapi_krb5.2.2.dylib";

// The object identifiers 1.2.840.113554.1.2.2, 1.2.840.113554.1.2.2.1 and 1.2.840.113554.1.2.1.4.
const KERBEROS: Oid = Oid::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
const PRINCIPAL_NAME: Oid = Oid::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");
const SERVICE_AT_HOST: Oid = Oid::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04");

const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const INDEFINITE: u32 = u32::MAX;
const MUTUAL_SEQUENCED_INTACT: u32 = 2 | 8 | 32;
const MAJOR_STATUS: c_int = 1;
const MINOR_STATUS: c_int = 2;
/// `KRB5_KDC_UNREACH`, `KRB5_REALM_CANT_RESOLVE` and `KRB5KDC_ERR_SVC_UNAVAILABLE`.
const KDC_OUTAGES: [i32; 3] = [-1_765_328_228, -1_765_328_164, -1_765_328_355];

type Raw = *mut c_void;
/// An optional argument that is always left out.
type Unused = *mut c_void;

// MIT's header packs its structures on Intel Macs.
#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
struct Counted<Count, Item>(Count, *const Item);

type Oid = Counted<u32, u8>;
type Buffer = Counted<usize, u8>;

impl Oid {
    const fn of(encoded: &'static [u8]) -> Oid {
        Counted(encoded.len() as u32, encoded.as_ptr())
    }
}

impl Buffer {
    const EMPTY: Buffer = Counted(0, null());

    fn of(bytes: &[u8]) -> Buffer {
        Counted(bytes.len(), bytes.as_ptr())
    }
}

/// Declares each function without its first argument, the minor status, and its result, the major status.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        pub struct Gss {
            $($name: unsafe extern "C" fn(&mut u32, $($argument),*) -> u32,)*
            _library: Library,
        }

        fn load(file: &str) -> Result<Gss, libloading::Error> {
            // SAFETY: The library's initialisers ask nothing of the program. The signatures are those of its
            // headers, and the pointers are kept beside the library.
            unsafe {
                let library = Library::new(file)?;
                Ok(Gss { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_import_name(&Buffer, &Oid, &mut Raw);
    gss_canonicalize_name(Raw, &Oid, &mut Raw);
    gss_display_name(Raw, &mut Buffer, Unused);
    gss_acquire_cred_from(
        Raw, u32, &Counted<usize, Oid>, Usage, &Counted<u32, [*const c_char; 2]>, &mut Raw, Unused, Unused
    );
    gss_init_sec_context(
        Raw, &mut Raw, Raw, &Oid, u32, u32, Unused, &Buffer, Unused, &mut Buffer, Unused, Unused
    );
    gss_accept_sec_context(&mut Raw, Raw, &Buffer, Unused, &mut Raw, Unused, &mut Buffer, Unused, Unused, Unused);
    gss_wrap(Raw, c_int, u32, &Buffer, Unused, &mut Buffer);
    gss_unwrap(Raw, &Buffer, &mut Buffer, Unused, Unused);
    gss_display_status(u32, c_int, Unused, &mut u32, &mut Buffer);
    gss_release_buffer(&mut Buffer);
    gss_release_name(&mut Raw);
    gss_release_cred(&mut Raw);
    gss_delete_sec_context(&mut Raw, Unused);
}

#[derive(Clone, Copy)]
#[repr(C)]
pub enum Usage {
    Initiate = 1,
    Accept = 2,
}

/// What the library said, which names principals and files but never a key.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Failure {
    text: String,
    /// The KDC did not answer, so nobody has judged the credentials.
    pub is_outage: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Name,
    Credential,
    Context,
}

/// Owns one of the library's objects, or null.
struct Handle {
    gss: &'static Gss,
    kind: Kind,
    raw: Raw,
}

// SAFETY: The library's objects belong to no thread, and a handle is not `Sync`, so one thread uses it at a time.
unsafe impl Send for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: The object is of this kind and has no other owner. Each function tolerates null.
        unsafe {
            match self.kind {
                Kind::Name => (self.gss.gss_release_name)(&mut 0, &mut self.raw),
                Kind::Credential => (self.gss.gss_release_cred)(&mut 0, &mut self.raw),
                Kind::Context => (self.gss.gss_delete_sec_context)(&mut 0, &mut self.raw, null_mut()),
            };
        }
    }
}

pub struct Credential(Handle);

pub struct Context(Handle);

/// A ticket that the keytab's key has opened.
pub struct Accepted {
    pub context: Context,
    pub client: Vec<u8>,
    /// The server's proof, if the client asked for one.
    pub reply: Vec<u8>,
}

/// Calls a function under the module's contract, and gives its major and minor status.
macro_rules! call {
    ($gss:expr, $name:ident($($argument:expr),*)) => {{
        let mut minor = 0;
        // SAFETY: See the contract at the top. Each `Raw` comes from a live handle of the kind that is expected.
        let major = unsafe { ($gss.$name)(&mut minor, $($argument),*) };
        (major, minor)
    }};
}

impl Gss {
    pub fn system() -> Result<&'static Gss, String> {
        static SYSTEM: LazyLock<Result<Gss, String>> = LazyLock::new(|| Gss::open(LIBRARY));
        SYSTEM.as_ref().map_err(String::clone)
    }

    pub(super) fn open(file: &str) -> Result<Gss, String> {
        load(file).map_err(|error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            format!(
                "Kerberos needs MIT's GSSAPI library, which did not load ({cause}); install the package \
                 libgssapi-krb5-2 (Debian, Ubuntu), krb5-libs (Red Hat, Alpine) or krb5 (SUSE, Homebrew)"
            )
        })
    }

    /// Adds the default realm to a principal that names none.
    pub fn qualify(&'static self, principal: &str) -> Result<String, Failure> {
        let (given, mut full) = (self.import(principal, &PRINCIPAL_NAME)?, self.handle(Kind::Name));
        self.check(call!(self, gss_canonicalize_name(given.raw, &KERBEROS, &mut full.raw)))?;
        Ok(String::from_utf8_lossy(&self.display(&full)?).into_owned())
    }

    /// `store` says where the keys or tickets are, by the keys of MIT's credential store extension.
    pub fn acquire(
        &'static self,
        usage: Usage,
        principal: Option<&str>,
        store: &[(&CStr, &CStr)],
    ) -> Result<Credential, Failure> {
        let name =
            principal.map_or(Ok(self.handle(Kind::Name)), |name| self.import(name, &PRINCIPAL_NAME))?;
        let entries: Vec<_> = store.iter().map(|(key, value)| [key.as_ptr(), value.as_ptr()]).collect();
        let store = Counted(entries.len() as u32, entries.as_ptr());
        // With Kerberos alone, no token reaches another mechanism that the system has installed.
        let mechanism = KERBEROS;
        let mechanisms = Counted(1, &raw const mechanism);
        let (mut found, no) = (self.handle(Kind::Credential), null_mut());
        self.check(call!(
            self,
            gss_acquire_cred_from(name.raw, INDEFINITE, &mechanisms, usage, &store, &mut found.raw, no, no)
        ))?;
        Ok(Credential(found))
    }

    fn handle(&'static self, kind: Kind) -> Handle {
        Handle { gss: self, kind, raw: null_mut() }
    }

    fn import(&'static self, text: &str, form: &Oid) -> Result<Handle, Failure> {
        let mut name = self.handle(Kind::Name);
        self.check(call!(self, gss_import_name(&Buffer::of(text.as_bytes()), form, &mut name.raw)))?;
        Ok(name)
    }

    fn display(&self, name: &Handle) -> Result<Vec<u8>, Failure> {
        let (status, text) = self.output(|text| call!(self, gss_display_name(name.raw, text, null_mut())));
        self.check(status).map(|()| text)
    }

    /// Copies and releases the buffer that a call fills.
    fn output(&self, fill: impl FnOnce(&mut Buffer) -> (u32, u32)) -> ((u32, u32), Vec<u8>) {
        let mut buffer = Buffer::EMPTY;
        let status = fill(&mut buffer);
        let Counted(length, start) = buffer;
        let mut bytes = Vec::new();
        if !start.is_null() {
            // SAFETY: The library gave the buffer `length` bytes, which last until the release.
            bytes.extend(unsafe { slice::from_raw_parts(start, length) });
        }
        call!(self, gss_release_buffer(&mut buffer));
        (status, bytes)
    }

    /// Must follow the call on the same thread, where the library keeps the details.
    fn check(&self, (major, minor): (u32, u32)) -> Result<(), Failure> {
        if major == COMPLETE {
            return Ok(());
        }
        let describe = |code, kind| {
            let (_, text) =
                self.output(|text| call!(self, gss_display_status(code, kind, null_mut(), &mut 0, text)));
            String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned()
        };
        // The minor status is the more exact, but the library has no words for some.
        let exact = (minor != 0).then(|| describe(minor, MINOR_STATUS));
        let exact = exact.filter(|text| !matches!(text.as_str(), "" | "Success" | "Unknown error"));
        let text = exact.unwrap_or_else(|| describe(major, MAJOR_STATUS));
        Err(Failure { text, is_outage: KDC_OUTAGES.contains(&minor.cast_signed()) })
    }
}

impl Credential {
    /// Kerberos needs one token from the client, so a request for more is a failure.
    pub fn accept(&self, token: &[u8]) -> Result<Accepted, Failure> {
        let Handle { gss, raw: own, .. } = self.0;
        let (mut context, mut client) = (gss.handle(Kind::Context), gss.handle(Kind::Name));
        let (token, no) = (Buffer::of(token), null_mut());
        let (status, reply) = gss.output(|reply| {
            call!(
                gss,
                gss_accept_sec_context(
                    &mut context.raw,
                    own,
                    &token,
                    no,
                    &mut client.raw,
                    no,
                    reply,
                    no,
                    no,
                    no
                )
            )
        });
        gss.check(status)?;
        Ok(Accepted { context: Context(context), client: gss.display(&client)?, reply })
    }

    /// The token that shows a ticket to `SERVICE@HOST`, and asks for the server's proof.
    pub fn initiate(&self, target: &str) -> Result<(Context, Vec<u8>), Failure> {
        let mut context = Context(self.0.gss.handle(Kind::Context));
        let token = self.advance(&mut context, target, &[], CONTINUE_NEEDED)?;
        Ok((context, token))
    }

    /// Checks the server's proof, which completes the context.
    pub fn confirm(&self, context: &mut Context, target: &str, proof: &[u8]) -> Result<(), Failure> {
        self.advance(context, target, proof, COMPLETE).map(drop)
    }

    fn advance(
        &self,
        context: &mut Context,
        target: &str,
        input: &[u8],
        expected: u32,
    ) -> Result<Vec<u8>, Failure> {
        let Handle { gss, raw: own, .. } = self.0;
        let (target, context) = (gss.import(target, &SERVICE_AT_HOST)?, &mut context.0.raw);
        let (flags, input, no) = (MUTUAL_SEQUENCED_INTACT, Buffer::of(input), null_mut());
        let (status, token) = gss.output(|token| {
            call!(
                gss,
                gss_init_sec_context(
                    own, context, target.raw, &KERBEROS, flags, 0, no, &input, no, token, no, no
                )
            )
        });
        if status.0 != expected {
            gss.check(status)?;
        }
        Ok(token)
    }
}

impl Context {
    /// Signs a message without hiding it.
    pub fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Failure> {
        let Handle { gss, raw, .. } = self.0;
        let (status, token) =
            gss.output(|token| call!(gss, gss_wrap(raw, 0, 0, &Buffer::of(message), null_mut(), token)));
        gss.check(status).map(|()| token)
    }

    pub fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, Failure> {
        // MIT's library may rearrange a token where it lies, so it gets a copy to write to.
        let (Handle { gss, raw, .. }, mut copy, no) = (&self.0, token.to_vec(), null_mut());
        let token = Counted(copy.len(), copy.as_mut_ptr().cast_const());
        let (status, message) = gss.output(|message| call!(gss, gss_unwrap(*raw, &token, message, no, no)));
        gss.check(status).map(|()| message)
    }
}
