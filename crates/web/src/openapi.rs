//! Routes and their OpenAPI document, declared together so that neither can fall behind.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use doorward_value::{Value, json};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};

use crate::Problem;

/// The routes so far. The methods after [`Routes::route`] describe the route that it added.
pub struct Routes<S> {
    router: Router<S>,
    schemas: SchemaGenerator,
    paths: Value,
    last: (&'static str, String),
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    #[expect(clippy::new_without_default, reason = "it starts a chain of calls")]
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|it| it.definitions_path = "/components/schemas".into());
        Self {
            router: Router::new(),
            schemas: settings.into_generator(),
            paths: json!({}),
            last: Default::default(),
        }
    }

    /// Serves all methods at `path`, for an API that someone else describes.
    pub fn foreign<H: Handler<T, S>, T: 'static>(mut self, path: &'static str, handler: H) -> Self {
        self.router = self.router.route(path, axum::routing::any(handler));
        self
    }

    pub fn route<H: Handler<T, S>, T: 'static>(
        mut self,
        method: Method,
        path: &'static str,
        handler: H,
        summary: &str,
    ) -> Self {
        let filter = MethodFilter::try_from(method.clone()).expect("a standard method");
        self.router = self.router.route(path, on(filter, handler));
        self.last = (path, method.as_str().to_lowercase());
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters = names.map(|name| {
            let schema = if name == "id" && !path.starts_with("/v1/keys") {
                json!({"type": "string", "format": "uuid"})
            } else {
                json!({"type": "string"})
            };
            json!({"name": name, "in": "path", "required": true, "schema": schema})
        });
        let problem = json!({"application/problem+json": {"schema": self.schemas.subschema_for::<Problem>()}});
        *self.operation() = json!({
            "operationId": operation_id::<H>(),
            "summary": summary,
            "parameters": parameters.collect::<Value>(),
            "responses": {"default": {"description": "A problem", "content": problem}},
        });
        self
    }

    pub fn public(mut self) -> Self {
        self.operation()["security"] = json!([]);
        self
    }

    pub fn query<T: JsonSchema>(mut self) -> Self {
        let schema = T::json_schema(&mut self.schemas);
        for (name, schema) in
            schema.get("properties").and_then(|it| it.as_object()).into_iter().flatten()
        {
            self.parameter(json!({"name": name, "in": "query", "schema": schema}));
        }
        self
    }

    pub fn header(mut self, name: &str, description: &str) -> Self {
        self.parameter(json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}}));
        self
    }

    pub fn body<T: JsonSchema>(mut self) -> Self {
        let schema = self.schemas.subschema_for::<T>();
        self.operation()["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": schema}}});
        self
    }

    pub fn answers<T: JsonSchema>(mut self, status: u16) -> Self {
        let content = json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}});
        self.operation()["responses"][&status.to_string()] =
            json!({"description": "Success", "content": content});
        self
    }

    pub fn answers_in(mut self, media_type: &str) -> Self {
        let answer = &mut self.operation()["responses"]["200"];
        answer["description"] = json!("Success");
        answer["content"][media_type] = json!({});
        self
    }

    /// For a route whose errors are another API's, and not problems.
    pub fn fails_in(mut self, media_type: &str) -> Self {
        self.operation()["responses"]["default"] =
            json!({"description": "An error", "content": {media_type: {}}});
        self
    }

    /// Gives the routes so far their state, so that those which follow can have another.
    pub fn with_state<Next>(self, state: S) -> Routes<Next> {
        let Self { router, schemas, paths, last } = self;
        Routes { router: router.with_state(state), schemas, paths, last }
    }

    /// The routes, with the document at `/openapi.json`.
    pub fn into_router(mut self) -> Router<S> {
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": "Doorward", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"key": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
                "schemas": self.schemas.take_definitions(true),
            },
        });
        let document = Arc::new(document);
        self.router.route("/openapi.json", get(async move || Json(document)))
    }

    fn operation(&mut self) -> &mut Value {
        &mut self.paths[self.last.0][&self.last.1]
    }

    fn parameter(&mut self, parameter: Value) {
        self.operation()["parameters"]
            .as_array_mut()
            .expect("`route` made the list")
            .push(parameter);
    }
}

/// The handler's module and name.
fn operation_id<H>() -> String {
    let path: Vec<_> = std::any::type_name::<H>().split("::").collect();
    path[path.len().saturating_sub(2)..].join("_")
}
