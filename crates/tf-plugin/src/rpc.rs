//! Answers one request: decodes its values, asks the [`Provider`], and encodes the reply.
//!
//! Invariant: whatever goes wrong reaches the user as a diagnostic.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use serde_json::Value as Json;
use tokio::sync::mpsc::UnboundedSender;
use tonic::Status;

use crate::{
    Call, Change, Diagnostic, ImportKey, Instance, Kind, Plan, Private, Provider, Query, Result, Schema, Value,
    msgpack, proto,
};

pub(crate) type Replies = UnboundedSender<Result<Vec<u8>, Status>>;

pub(crate) struct Rpc {
    pub provider: Arc<dyn Provider>,
    pub call: Call,
    pub request: Bytes,
    pub replies: Replies,
}

/// Sends what a handler returns, or an empty reply if it failed, with the call's diagnostics.
macro_rules! reply {
    ($rpc:ident, $handler:expr) => {{
        let mut reply = $rpc.call.run($handler).await.unwrap_or_default();
        reply.diagnostics = $rpc.diagnostics();
        send(&$rpc.replies, &reply)
    }};
}

impl Rpc {
    pub async fn answer(self, method: &str) {
        match method {
            "GetProviderSchema" => reply!(self, self.schemas()),
            "GetResourceIdentitySchemas" => reply!(self, self.identity_schemas()),
            "ValidateProviderConfig" => reply!(self, self.validate_provider()),
            "ValidateResourceConfig" => reply!(self, self.validate(Kind::Resource)),
            "ValidateDataResourceConfig" => reply!(self, self.validate(Kind::DataSource)),
            "ValidateEphemeralResourceConfig" => reply!(self, self.validate(Kind::Ephemeral)),
            "ValidateListResourceConfig" => reply!(self, self.validate(Kind::List)),
            "ValidateActionConfig" => reply!(self, self.validate(Kind::Action)),
            "ConfigureProvider" => reply!(self, self.configure()),
            "UpgradeResourceState" => reply!(self, self.upgrade_state()),
            "UpgradeResourceIdentity" => reply!(self, self.upgrade_identity()),
            "ReadResource" => reply!(self, self.read()),
            "PlanResourceChange" => reply!(self, self.plan()),
            "ApplyResourceChange" => reply!(self, self.apply()),
            "ImportResourceState" => reply!(self, self.import()),
            "MoveResourceState" => reply!(self, self.move_state()),
            "GenerateResourceConfig" => reply!(self, self.generate_config()),
            "ReadDataSource" => reply!(self, self.read_data()),
            "OpenEphemeralResource" => reply!(self, self.open()),
            "CloseEphemeralResource" => reply!(self, self.close()),
            "PlanAction" | "GetFunctions" => send(&self.replies, &()),
            "InvokeAction" => {
                self.call.run(self.invoke()).await;
                let completed = Some(proto::DiagnosticsReply { diagnostics: self.diagnostics() });
                send(&self.replies, &proto::ActionEvent { progress: None, completed });
            }
            "ListResource" => {
                self.call.run(self.list()).await;
                let event = proto::ListEvent { diagnostics: self.diagnostics(), ..Default::default() };
                if !event.diagnostics.is_empty() {
                    send(&self.replies, &event);
                }
            }
            "StopProvider" => {
                self.call.cancel().cancel();
                send(&self.replies, &());
            }
            _ => drop(self.replies.send(Err(Status::unimplemented(method)))),
        }
    }

    async fn schemas(&self) -> Result<proto::SchemaReply> {
        let actions = self.all(Kind::Action).into_iter();
        Ok(proto::SchemaReply {
            provider: Some(self.schema(Kind::Provider, "")?.as_ref().into()),
            resources: self.all(Kind::Resource),
            data_sources: self.all(Kind::DataSource),
            ephemerals: self.all(Kind::Ephemeral),
            lists: self.all(Kind::List),
            actions: actions.map(|(name, schema)| (name, proto::ActionSchema { schema: Some(schema) })).collect(),
            capabilities: Some(proto::Capabilities {
                plan_destroy: true,
                get_provider_schema_optional: true,
                move_resource_state: true,
                generate_resource_config: true,
            }),
            diagnostics: Vec::new(),
        })
    }

    async fn identity_schemas(&self) -> Result<proto::IdentitySchemasReply> {
        Ok(proto::IdentitySchemasReply { schemas: self.all(Kind::Identity), diagnostics: Vec::new() })
    }

    async fn validate_provider(&self) -> Result<proto::ValueReply> {
        let request: proto::ProviderConfigRequest = self.request()?;
        let config = self.decode(Kind::Provider, "", request.config)?;
        self.provider.validate(&self.call, Kind::Provider, "", &config)?;
        Ok(Default::default())
    }

    async fn validate(&self, kind: Kind) -> Result<proto::DiagnosticsReply> {
        let (name, config) = self.config(kind)?;
        self.provider.validate(&self.call, kind, &name, &config)?;
        Ok(Default::default())
    }

    async fn configure(&self) -> Result<proto::DiagnosticsReply> {
        let request: proto::ConfigRequest = self.request()?;
        self.provider.configure(&self.call, self.decode(Kind::Provider, "", request.config)?)?;
        Ok(Default::default())
    }

    /// Every schema is at version 0, so only the shape of a state tells how old it is.
    async fn upgrade_state(&self) -> Result<proto::ValueReply> {
        let request: proto::UpgradeRequest = self.request()?;
        let state = self.provider.upgrade(&request.name, raw_state(request.raw)?);
        let value = self.encode(Kind::Resource, &request.name, state);
        Ok(proto::ValueReply { value, diagnostics: Vec::new() })
    }

    async fn upgrade_identity(&self) -> Result<proto::UpgradeIdentityReply> {
        let request: proto::UpgradeRequest = self.request()?;
        let data = self.encode(Kind::Identity, &request.name, raw_state(request.raw)?);
        Ok(proto::UpgradeIdentityReply { identity: Some(proto::Identity { data }), diagnostics: Vec::new() })
    }

    async fn read(&self) -> Result<proto::ReadReply> {
        let proto::ReadRequest { name, state, private } = self.request()?;
        let state = self.decode(Kind::Resource, &name, state)?;
        let mut instance = Instance { state, private: Private::from_bytes(&private) };
        self.provider.read(&self.call, &name, &mut instance).await?;
        let proto::Imported { state, private, identity, .. } = self.stored(name, instance);
        Ok(proto::ReadReply { state, private, identity, diagnostics: Vec::new() })
    }

    async fn plan(&self) -> Result<proto::PlanReply> {
        let proto::ChangeRequest { name, prior, config, private, .. } = self.request()?;
        let mut plan = Plan {
            config: self.decode(Kind::Resource, &name, config)?,
            prior: self.decode(Kind::Resource, &name, prior)?,
            private: Private::from_bytes(&private),
            ..Plan::default()
        };
        self.provider.plan(&self.call, &name, &mut plan).await?;
        Ok(proto::PlanReply {
            identity: self.identity(&name, &plan.planned),
            planned: self.encode(Kind::Resource, &name, plan.planned),
            requires_replace: plan.replace.iter().map(Into::into).collect(),
            private: plan.private.into_bytes(),
            legacy_type_system: plan.legacy,
            diagnostics: Vec::new(),
        })
    }

    async fn apply(&self) -> Result<proto::ApplyReply> {
        let proto::ChangeRequest { name, prior, planned, config, private } = self.request()?;
        let prior = self.decode(Kind::Resource, &name, prior)?;
        let mut change = Change {
            config: self.decode(Kind::Resource, &name, config)?,
            planned: self.decode(Kind::Resource, &name, planned)?,
            state: prior.clone(),
            prior,
            private: Private::from_bytes(&private),
        };
        // What was made before an error or a panic must still reach the state.
        self.call.run(self.provider.apply(&self.call, &name, &mut change)).await;
        let instance = Instance { state: change.state.without_unknowns(), private: change.private };
        let proto::Imported { state, private, identity, .. } = self.stored(name, instance);
        Ok(proto::ApplyReply { state, private, identity, diagnostics: Vec::new() })
    }

    async fn import(&self) -> Result<proto::ImportReply> {
        let proto::ImportRequest { name, id, identity } = self.request()?;
        let key = match identity.filter(|_| id.is_empty()) {
            Some(identity) => ImportKey::Identity(self.decode(Kind::Identity, &name, identity.data)?),
            None => ImportKey::Id(id),
        };
        let instance = self.provider.import(&self.call, &name, key).await?;
        Ok(proto::ImportReply { imported: vec![self.stored(name, instance)], diagnostics: Vec::new() })
    }

    async fn move_state(&self) -> Result<proto::MoveReply> {
        let proto::MoveRequest { source, raw, name, private } = self.request()?;
        let mut instance = Instance { state: raw_state(raw)?, private: Private::from_bytes(&private) };
        self.provider.move_state(&self.call, &name, &source, &mut instance)?;
        let proto::Imported { state, private, identity, .. } = self.stored(name, instance);
        Ok(proto::MoveReply { state, private, identity, diagnostics: Vec::new() })
    }

    async fn generate_config(&self) -> Result<proto::ValueReply> {
        let (name, state) = self.config(Kind::Resource)?;
        let config = self.provider.configuration(&name, &state);
        Ok(proto::ValueReply { value: self.encode(Kind::Resource, &name, config), diagnostics: Vec::new() })
    }

    async fn read_data(&self) -> Result<proto::ValueReply> {
        let (name, config) = self.config(Kind::DataSource)?;
        let state = self.provider.read_data(&self.call, &name, config).await?;
        Ok(proto::ValueReply { value: self.encode(Kind::DataSource, &name, state), diagnostics: Vec::new() })
    }

    async fn open(&self) -> Result<proto::OpenReply> {
        let (name, config) = self.config(Kind::Ephemeral)?;
        let Instance { state, private } = self.provider.open(&self.call, &name, config).await?;
        let result = self.encode(Kind::Ephemeral, &name, state);
        Ok(proto::OpenReply { result, private: private.into_bytes(), diagnostics: Vec::new() })
    }

    async fn close(&self) -> Result<proto::DiagnosticsReply> {
        let proto::CloseRequest { name, private } = self.request()?;
        self.provider.close(&self.call, &name, Private::from_bytes(&private)).await?;
        Ok(Default::default())
    }

    async fn invoke(&self) -> Result<()> {
        let (name, config) = self.config(Kind::Action)?;
        let replies = self.replies.clone();
        let call = self.call.clone().on_progress(move |message| {
            send(&replies, &proto::ActionEvent { progress: Some(proto::Progress { message }), completed: None });
        });
        self.provider.invoke(&call, &name, config).await
    }

    async fn list(&self) -> Result<()> {
        let proto::ListRequest { name, config, include_resource_object: full, limit } = self.request()?;
        let limit = usize::try_from(limit).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let query = Query { config: self.decode(Kind::List, &name, config)?, full, limit };
        for found in self.provider.list(&self.call, &name, query).await?.into_iter().take(limit) {
            let event = proto::ListEvent {
                identity: self.identity(&name, &found.state),
                display_name: found.display_name,
                state: self.encode(Kind::Resource, &name, found.state).filter(|_| full),
                diagnostics: self.diagnostics(),
            };
            send(&self.replies, &event);
        }
        Ok(())
    }

    fn request<M: Message + Default>(&self) -> Result<M> {
        Ok(M::decode(self.request.clone())?)
    }

    fn config(&self, kind: Kind) -> Result<(String, Value)> {
        let proto::ConfigRequest { name, config } = self.request()?;
        let config = self.decode(kind, &name, config)?;
        Ok((name, config))
    }

    fn diagnostics(&self) -> Vec<proto::Diagnostic> {
        self.call.take_diagnostics().into_iter().map(Into::into).collect()
    }

    fn schema(&self, kind: Kind, name: &str) -> Result<Arc<Schema>> {
        self.provider.schema(kind, name).ok_or_else(|| {
            Diagnostic::error(format!("Unknown type {name}"), "This version of the provider does not have it.")
        })
    }

    fn all<S: for<'a> From<&'a Schema>>(&self, kind: Kind) -> BTreeMap<String, S> {
        let entry = |name: String| self.provider.schema(kind, &name).map(|schema| (name, schema.as_ref().into()));
        self.provider.names(kind).into_iter().filter_map(entry).collect()
    }

    fn decode(&self, kind: Kind, name: &str, value: Option<proto::DynamicValue>) -> Result<Value> {
        let schema = self.schema(kind, name)?;
        match value {
            Some(value) if !value.msgpack.is_empty() => msgpack::decode(&schema, &value.msgpack),
            Some(value) if !value.json.is_empty() => Ok(schema.conform(from_json(&value.json)?)),
            _ => Ok(Value::Null),
        }
    }

    fn encode(&self, kind: Kind, name: &str, value: Value) -> Option<proto::DynamicValue> {
        let schema = self.schema(kind, name).map_err(|error| self.call.report(error)).ok()?;
        Some(proto::DynamicValue { msgpack: msgpack::encode(&schema, value), json: Vec::new() })
    }

    fn identity(&self, name: &str, state: &Value) -> Option<proto::Identity> {
        let identity = state.is_set().then(|| self.provider.identity(name, state))?;
        let known = !identity.is_zero() && !identity.has_unknown();
        known.then(|| proto::Identity { data: self.encode(Kind::Identity, name, identity) })
    }

    fn stored(&self, name: String, instance: Instance) -> proto::Imported {
        proto::Imported {
            identity: self.identity(&name, &instance.state),
            state: self.encode(Kind::Resource, &name, instance.state),
            private: instance.private.into_bytes(),
            name,
        }
    }
}

fn send(replies: &Replies, message: &impl Message) {
    // The CLI may have hung up, and then wants no reply.
    let _ = replies.send(Ok(message.encode_to_vec()));
}

fn raw_state(raw: Option<proto::RawState>) -> Result<Value> {
    from_json(&raw.unwrap_or_default().json).map_err(|error| error.context("The saved state is not JSON"))
}

fn from_json(bytes: &[u8]) -> Result<Value> {
    Ok(serde_json::from_slice::<Json>(bytes)?.into())
}
