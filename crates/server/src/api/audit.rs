use std::io::{BufWriter, Seek};
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, Utc};
use doorward_audit::{EventFilter, EventPage, Expectations, scratch_file};
use doorward_gate::{ArchiveLocation, Error, task};
pub use doorward_gate::{Archived, Erased};
use doorward_ledger::{Erasure, Scope, VerifierKey};
use doorward_web::Answer;
use doorward_web::auth::Bearer;
use doorward_web::extract::{Body, Id, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tempfile::{SpooledData, SpooledTempFile};
use tokio_util::io::ReaderStream;
use uuid::Uuid;

use crate::{App, Problem};

pub(super) const BUNDLE_TYPE: &str = "application/jsonl";

/// What to export. With nothing given, the whole log.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportRequest {
    /// A run and its descendants.
    pub run: Option<Uuid>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    /// Sizes of earlier checkpoints that the bundle should prove that it extends, with commas between.
    pub sizes: Option<String>,
}

impl ExportRequest {
    pub fn scope(&self) -> Result<Scope, Error> {
        match (self.run, self.since, self.until) {
            (None, None, None) => Ok(Scope::All),
            (None, since, until) => Ok(Scope::Time { since, until }),
            (Some(run), None, None) => Ok(Scope::Run(run)),
            _ => Err(Error::Invalid("give a run or a time range, not both".into())),
        }
    }
}

/// What to erase.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct EraseRequest {
    /// `{run: ID}`, `{person: NAME}` or `{before: TIME}`.
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub of: Erasure,
    /// More of the same, to be approved and erased together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<doorward_value::Map>")]
    pub also: Vec<Erasure>,
    /// Leaves old copies of the bytes in the database's files until a later erasure.
    #[serde(default)]
    pub skip_purge: bool,
}

/// What to archive.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArchiveRequest {
    pub before: DateTime<Utc>,
    /// If given, it must be the policy's `archive.to`.
    #[schemars(with = "Option<String>")]
    pub to: Option<ArchiveLocation>,
}

/// Who the log says it is.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LogKeys {
    pub origin: String,
    /// Oldest first.
    #[schemars(with = "Vec<String>")]
    pub keys: Vec<VerifierKey>,
}

pub(super) async fn timeline(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Id(id): Id,
) -> Result<Response, Problem> {
    caller.require_person()?;
    app.gate.runs.readable(&caller, id).await?;
    let write = app.audit.read(move |reader| {
        let (timeline, mut draft) =
            (reader.timeline(id, &Expectations::default())?, scratch_file());
        serde_json::to_writer(&mut draft, &timeline).map_err(Error::unavailable)?;
        Ok(draft)
    });
    Ok(send(write.await?, "application/json").map_err(Error::unavailable)?)
}

pub(super) async fn search(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Query(mut filter): Query<EventFilter>,
) -> Answer<EventPage> {
    let purview = app.gate.policies.purview(&caller).await?.require_any()?;
    if let (false, None, [only]) = (purview.is_whole, &filter.team, &purview.teams[..]) {
        filter.team = Some(only.to_string());
    }
    if !purview.covers(filter.team.as_deref()) {
        return Err(Error::forbidden("name a `team` that you lead").into());
    }
    let search = move |reader: &doorward_audit::Audit| {
        let mut page = reader.search(&filter)?;
        for record in &mut page.events {
            if let Some(text) = reader.restated(record)? {
                record.payload =
                    serde_json::from_str(&doorward_value::json!(text).to_string()).ok();
            }
        }
        Ok(page)
    };
    Ok(Json(app.audit.read(search).await?))
}

pub(super) async fn keys(State(app): State<Arc<App>>, _: Bearer) -> Answer<LogKeys> {
    let log = app.audit.read(|reader| reader.log()).await?;
    Ok(Json(LogKeys { origin: log.origin, keys: log.keys }))
}

pub(super) async fn checkpoint(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
) -> Result<String, Problem> {
    caller.require_person()?;
    Ok(app.cosignatures.gather(&app.gate).await?.note.to_string())
}

pub(super) async fn export(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    Query(export): Query<ExportRequest>,
) -> Result<Response, Problem> {
    app.gate.policies.require_auditor(&caller).await?;
    let sizes: Result<_, _> =
        export.sizes.iter().flat_map(|sizes| sizes.split(',')).map(str::parse).collect();
    let sizes =
        sizes.map_err(|_| Problem::invalid("`sizes` must be whole numbers with commas between"))?;
    // It goes to a file first, so that a slow client holds no snapshot of the database open.
    let (scope, checkpoint) = (export.scope()?, app.cosignatures.gather(&app.gate).await?);
    let draft = app.audit.export(checkpoint, scope, sizes, scratch_file()).await?;
    Ok(send(draft, BUNDLE_TYPE).map_err(Error::unavailable)?)
}

pub(super) fn send(
    draft: BufWriter<SpooledTempFile>,
    content_type: &str,
) -> std::io::Result<Response> {
    let mut file = draft.into_inner()?;
    let length = file.stream_position()?.to_string();
    file.rewind()?;
    let body = match file.into_inner() {
        SpooledData::InMemory(bytes) => bytes.into_inner().into(),
        SpooledData::OnDisk(file) => {
            let file = tokio::fs::File::from_std(file);
            axum::body::Body::from_stream(ReaderStream::with_capacity(file, 256 << 10))
        }
    };
    Ok(([(CONTENT_TYPE, content_type), (CONTENT_LENGTH, &length)], body).into_response())
}

pub(super) async fn erase(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<EraseRequest>,
) -> Answer<Erased> {
    let (gate, EraseRequest { of, also, skip_purge }) = (app.gate.clone(), body.value);
    let of = [vec![of], also].concat();
    // A client that leaves must not stop it halfway.
    let erasure = task::spawn(async move { gate.erasures.erase(&caller, of, !skip_purge).await });
    Ok(Json(erasure.await.map_err(Error::unavailable)??))
}

pub(super) async fn archive(
    State(app): State<Arc<App>>,
    Bearer(caller): Bearer,
    body: Body<ArchiveRequest>,
) -> Answer<Archived> {
    caller.require_admin()?;
    let (gate, ArchiveRequest { before, to }) = (app.gate.clone(), body.value);
    // An administrator's key is not a login on the machine.
    let own = gate.archiver.destination().await?.filter(|own| to.is_none_or(|to| to == *own));
    let to = own.ok_or_else(|| {
        Error::forbidden(
            "over HTTP, events go only to the policy's `archive.to`; for another place, run \
             `doorward audit archive` on a node, with --data or --database",
        )
    })?;
    let moved = task::spawn(async move { gate.archiver.archive(&caller, before, to).await });
    Ok(Json(moved.await.map_err(Error::unavailable)??))
}
