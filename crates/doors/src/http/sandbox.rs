//! The door inside a sandbox. Names resolve to it, so a program needs no settings, and one that
//! ignores proxies works too.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use doorward_gate::{Caller, Party, task};
use doorward_policy::Profile;
use doorward_policy::http::RequestPatterns;
use doorward_sandbox::{CERTIFICATE_FILE, HttpPlan, HttpSockets, PYTHON_FOLDER, Sandbox};
use doorward_web::ClientConnection;
use futures_util::future::join_all;
use tokio::net::{TcpListener, UdpSocket};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::authority::CertificateAuthority;
use super::connection::{self, Dialled};
use super::{Requester, names};
use crate::Doors;

/// With these, each common program finds the certificate that it has to trust.
const CERTIFICATE_VARIABLES: [&str; 12] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "NIX_SSL_CERT_FILE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];
const MAX_PORTS: usize = 64;

/// The HTTP door of one sandbox.
pub(crate) struct SandboxDoor {
    requester: Requester,
    authority: Arc<CertificateAuthority>,
    ports: Vec<u16>,
}

impl SandboxDoor {
    /// `None` where the process has the machine's network. Only sandboxes of the same `holder`
    /// trust the same certificate authority.
    pub(crate) fn new(
        doors: &Arc<Doors>,
        (caller, agent): (Arc<Caller>, &str),
        (profile, grants): (&Profile, &RequestPatterns),
        holder: &str,
    ) -> Option<Self> {
        (!profile.network && !profile.unconfined).then(|| Self {
            requester: Requester::new(doors, caller, Some(agent.to_owned())),
            authority: CertificateAuthority::derive(doors.gate.keyring(), holder).into(),
            ports: [443, 80]
                .into_iter()
                .chain(grants.ports().take(MAX_PORTS))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
        })
    }

    pub(crate) fn for_command(mut self) -> Self {
        self.requester.is_command = true;
        self
    }

    /// Has `calls` wait until each request is recorded.
    pub(crate) fn awaited_by(mut self, calls: &TaskTracker) -> Self {
        self.requester.calls = Some(calls.clone());
        self
    }

    pub(crate) fn plan(&self) -> HttpPlan {
        HttpPlan { certificate: self.authority.certificate(), ports: self.ports.clone() }
    }

    /// Serves a sandbox that was made by [`Self::plan`] until it ends, and adds to its `variables`.
    pub(crate) fn open(self, sandbox: &mut Sandbox, variables: &mut Vec<(String, String)>) {
        let Some(sockets) = sandbox.http.take() else { return };
        task::spawn(async move {
            if let Err(error) = self.serve(sockets).await {
                tracing::warn!(%error, "a sandbox has no HTTP door");
            }
        });
        // The last of a name wins, so the policy's own variables do.
        variables
            .splice(..0, CERTIFICATE_VARIABLES.map(|name| (name.into(), CERTIFICATE_FILE.into())));
        let given =
            variables.iter().rfind(|(name, _)| name == "PYTHONPATH").map(|it| it.1.as_str());
        let search: Vec<_> = [PYTHON_FOLDER].into_iter().chain(given).collect();
        variables.push(("PYTHONPATH".into(), search.join(":")));
    }

    async fn serve(self, sockets: io::Result<HttpSockets>) -> io::Result<()> {
        let HttpSockets { names, listeners, ended } = sockets?;
        let listeners =
            listeners.into_iter().map(TcpListener::from_std).collect::<io::Result<Vec<_>>>()?;
        let (over, party) = (CancellationToken::new(), self.requester.caller.party());
        let _ending = over.clone().drop_guard();
        tokio::select! {
            _ = ended => {}
            () = names::serve(UdpSocket::from_std(names)?) => {}
            _ = join_all(listeners.iter().map(|listener| self.accept(listener, party, &over))) => {}
        }
        Ok(())
    }

    async fn accept(
        &self,
        listener: &TcpListener,
        party: Party,
        over: &CancellationToken,
    ) -> io::Result<()> {
        let dialled = Dialled { names: Vec::new(), port: listener.local_addr()?.port() };
        loop {
            let (stream, conversation) = ClientConnection::accept(listener, party).await;
            let (requester, authority) = (self.requester.clone(), self.authority.clone());
            let serving =
                connection::serve(stream, conversation, requester, authority, dialled.clone());
            task::spawn(over.clone().run_until_cancelled_owned(serving));
        }
    }
}
