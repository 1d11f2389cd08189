//! Our own versions of the WASI functions whose stock ones refuse in silence, or keep text of any length.

use std::time::Instant;

use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::bindings::filesystem::types::Descriptor;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::ResolveAddressStream;
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily};
use wasmtime_wasi::p2::{Network, TcpSocket, UdpSocket};
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::http::types::{HostOutgoingRequest, Method, OutgoingRequest};

use super::Session;
use crate::EventKind;

/// The version under which wasmtime links WASI. It serves every 0.2 import.
const VERSION: &str = "0.2.12";
/// A request's method, or its host and port.
const WORD_BYTES: usize = 300;
const PATH_BYTES: usize = 16 << 10;

type Store<'a> = StoreContextMut<'a, Session>;

/// Call it after the stock functions are linked.
pub(super) fn link(linker: &mut Linker<Session>) -> wasmtime::Result<()> {
    linker.allow_shadowing(true);
    macro_rules! replace {
        ($interface:literal, $name:literal, $function:expr) => {
            linker.instance(&format!("wasi:{}@{VERSION}", $interface))?.func_wrap($name, $function)?
        };
    }

    replace!("cli/environment", "get-environment", |store: Store, ()| {
        Ok((nothing::<(String, String)>(&store, "environment variables"),))
    });
    replace!("filesystem/preopens", "get-directories", |store: Store, ()| {
        Ok((nothing::<(Resource<Descriptor>, String)>(&store, "the file system"),))
    });

    replace!("sockets/tcp-create-socket", "create-tcp-socket", |store: Store, _: (IpAddressFamily,)| {
        Ok((refusal::<TcpSocket>(&store, "open a TCP socket"),))
    });
    replace!("sockets/udp-create-socket", "create-udp-socket", |store: Store, _: (IpAddressFamily,)| {
        Ok((refusal::<UdpSocket>(&store, "open a UDP socket"),))
    });
    replace!("sockets/ip-name-lookup", "resolve-addresses", |store: Store, _: (Resource<Network>, String)| {
        Ok((refusal::<ResolveAddressStream>(&store, "look up a name"),))
    });

    replace!(
        "http/types",
        "[method]outgoing-request.set-method",
        |mut store: Store, (request, method): Set<Method>| {
            let fits = !matches!(&method, Method::Other(name) if name.len() > WORD_BYTES);
            Ok((if fits { store.data_mut().http().set_method(request, method)? } else { Err(()) },))
        }
    );
    replace!("http/types", "[method]outgoing-request.set-authority", |mut store: Store, (request, text): Set| {
        let fits = text.as_ref().is_none_or(|text| text.len() <= WORD_BYTES);
        Ok((if fits { store.data_mut().http().set_authority(request, text)? } else { Err(()) },))
    });
    replace!("http/types", "[method]outgoing-request.set-path-with-query", |mut store: Store, (request, text): Set| {
        let fits = text.as_ref().is_none_or(|text| text.len() <= PATH_BYTES);
        Ok((if fits { store.data_mut().http().set_path_with_query(request, text)? } else { Err(()) },))
    });
    linker.allow_shadowing(false);
    Ok(())
}

/// The arguments of a request's setter.
type Set<T = Option<String>> = (Resource<OutgoingRequest>, T);

/// Language runtimes ask for these as they start, so it is a line in the log and raises no alarm.
fn nothing<T>(store: &Store, what: &str) -> Vec<T> {
    store.data().access.call.log(&format!("denied: it asked for {what}, and got an empty list"));
    Vec::new()
}

fn refusal<T>(store: &Store, action: &str) -> Result<Resource<T>, ErrorCode> {
    let call = &store.data().access.call;
    if call.budget.may_report_failure() {
        let text =
            || format!("plugin {:?} may not {action}: its only way out is HTTP, as its manifest asks", call.source);
        call.emit(EventKind::Denied, Instant::now(), text);
    }
    Err(ErrorCode::AccessDenied)
}
