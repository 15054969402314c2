//! The messages of protocol 6.11, with only the fields that we use. Messages of one layout share a struct.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;
use prost::bytes::Bytes;

use crate::{Severity, Syntax, Type};

const MARKDOWN: i32 = 1;

#[derive(PartialEq, Message)]
pub struct DynamicValue {
    #[prost(bytes = "vec", tag = "1")]
    pub msgpack: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub json: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct RawState {
    #[prost(bytes = "vec", tag = "1")]
    pub json: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct Identity {
    #[prost(message, optional, tag = "1")]
    pub data: Option<DynamicValue>,
}

#[derive(PartialEq, Message)]
pub struct Diagnostic {
    #[prost(int32, tag = "1")]
    pub severity: i32,
    #[prost(string, tag = "2")]
    pub summary: String,
    #[prost(string, tag = "3")]
    pub detail: String,
    #[prost(message, optional, tag = "4")]
    pub attribute: Option<Path>,
}

#[derive(PartialEq, Message)]
pub struct Path {
    #[prost(message, repeated, tag = "1")]
    pub steps: Vec<Step>,
}

/// Exactly one field is set.
#[derive(PartialEq, Message)]
pub struct Step {
    #[prost(string, optional, tag = "1")]
    pub attribute: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub key: Option<String>,
    #[prost(int64, optional, tag = "3")]
    pub index: Option<i64>,
}

#[derive(PartialEq, Message)]
pub struct Schema {
    #[prost(message, optional, tag = "2")]
    pub block: Option<Block>,
}

#[derive(PartialEq, Message)]
pub struct Block {
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<Attribute>,
    #[prost(message, repeated, tag = "3")]
    pub block_types: Vec<NestedBlock>,
    #[prost(string, tag = "4")]
    pub description: String,
    #[prost(int32, tag = "5")]
    pub description_kind: i32,
    #[prost(bool, tag = "6")]
    pub deprecated: bool,
    #[prost(string, tag = "7")]
    pub deprecation_message: String,
}

#[derive(PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub ty: Vec<u8>,
    #[prost(string, tag = "3")]
    pub description: String,
    #[prost(bool, tag = "4")]
    pub required: bool,
    #[prost(bool, tag = "5")]
    pub optional: bool,
    #[prost(bool, tag = "6")]
    pub computed: bool,
    #[prost(bool, tag = "7")]
    pub sensitive: bool,
    #[prost(int32, tag = "8")]
    pub description_kind: i32,
    #[prost(bool, tag = "9")]
    pub deprecated: bool,
    #[prost(message, optional, tag = "10")]
    pub nested_type: Option<Object>,
    #[prost(bool, tag = "11")]
    pub write_only: bool,
    #[prost(string, tag = "12")]
    pub deprecation_message: String,
}

#[derive(PartialEq, Message)]
pub struct NestedBlock {
    #[prost(string, tag = "1")]
    pub name: String,
    /// An encoded [`Block`], which is the same on the wire.
    #[prost(bytes = "bytes", tag = "2")]
    pub block: Bytes,
    #[prost(int32, tag = "3")]
    pub nesting: i32,
    #[prost(int64, tag = "4")]
    pub min_items: i64,
    #[prost(int64, tag = "5")]
    pub max_items: i64,
}

#[derive(PartialEq, Message)]
pub struct Object {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<Attribute>,
    #[prost(int32, tag = "3")]
    pub nesting: i32,
}

#[derive(PartialEq, Message)]
pub struct ActionSchema {
    #[prost(message, optional, tag = "1")]
    pub schema: Option<Schema>,
}

#[derive(PartialEq, Message)]
pub struct IdentitySchema {
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<IdentityAttribute>,
}

#[derive(PartialEq, Message)]
pub struct IdentityAttribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub ty: Vec<u8>,
    #[prost(bool, tag = "3")]
    pub required_for_import: bool,
    #[prost(bool, tag = "4")]
    pub optional_for_import: bool,
    #[prost(string, tag = "5")]
    pub description: String,
}

#[derive(PartialEq, Message)]
pub struct Capabilities {
    #[prost(bool, tag = "1")]
    pub plan_destroy: bool,
    #[prost(bool, tag = "2")]
    pub get_provider_schema_optional: bool,
    #[prost(bool, tag = "3")]
    pub move_resource_state: bool,
    #[prost(bool, tag = "4")]
    pub generate_resource_config: bool,
}

#[derive(PartialEq, Message)]
pub struct SchemaReply {
    #[prost(message, optional, tag = "1")]
    pub provider: Option<Schema>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub resources: BTreeMap<String, Schema>,
    #[prost(btree_map = "string, message", tag = "3")]
    pub data_sources: BTreeMap<String, Schema>,
    #[prost(message, repeated, tag = "4")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(message, optional, tag = "6")]
    pub capabilities: Option<Capabilities>,
    #[prost(btree_map = "string, message", tag = "8")]
    pub ephemerals: BTreeMap<String, Schema>,
    #[prost(btree_map = "string, message", tag = "9")]
    pub lists: BTreeMap<String, Schema>,
    #[prost(btree_map = "string, message", tag = "11")]
    pub actions: BTreeMap<String, ActionSchema>,
}

#[derive(PartialEq, Message)]
pub struct IdentitySchemasReply {
    #[prost(btree_map = "string, message", tag = "1")]
    pub schemas: BTreeMap<String, IdentitySchema>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub struct ProviderConfigRequest {
    #[prost(message, optional, tag = "1")]
    pub config: Option<DynamicValue>,
}

/// Every request that is a name and a configuration. In `ConfigureProvider` the name is the CLI's version.
#[derive(PartialEq, Message)]
pub struct ConfigRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub config: Option<DynamicValue>,
}

/// Every reply that holds only diagnostics, in its first field.
#[derive(PartialEq, Message)]
pub struct DiagnosticsReply {
    #[prost(message, repeated, tag = "1")]
    pub diagnostics: Vec<Diagnostic>,
}

/// `UpgradeResourceState` and `ReadDataSource`; without a value, also `ValidateProviderConfig`.
#[derive(PartialEq, Message)]
pub struct ValueReply {
    #[prost(message, optional, tag = "1")]
    pub value: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub struct UpgradeRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub raw: Option<RawState>,
}

#[derive(PartialEq, Message)]
pub struct UpgradeIdentityReply {
    #[prost(message, optional, tag = "1")]
    pub identity: Option<Identity>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub struct ReadRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct ReadReply {
    #[prost(message, optional, tag = "1")]
    pub state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
    #[prost(message, optional, tag = "5")]
    pub identity: Option<Identity>,
}

/// `PlanResourceChange`, where `planned` is the CLI's proposal, and `ApplyResourceChange`.
#[derive(PartialEq, Message)]
pub struct ChangeRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub prior: Option<DynamicValue>,
    #[prost(message, optional, tag = "3")]
    pub planned: Option<DynamicValue>,
    #[prost(message, optional, tag = "4")]
    pub config: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "5")]
    pub private: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct PlanReply {
    #[prost(message, optional, tag = "1")]
    pub planned: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub requires_replace: Vec<Path>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(bool, tag = "5")]
    pub legacy_type_system: bool,
    #[prost(message, optional, tag = "7")]
    pub identity: Option<Identity>,
}

#[derive(PartialEq, Message)]
pub struct ApplyReply {
    #[prost(message, optional, tag = "1")]
    pub state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "2")]
    pub private: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(message, optional, tag = "5")]
    pub identity: Option<Identity>,
}

#[derive(PartialEq, Message)]
pub struct ImportRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub id: String,
    #[prost(message, optional, tag = "4")]
    pub identity: Option<Identity>,
}

#[derive(PartialEq, Message)]
pub struct Imported {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub identity: Option<Identity>,
}

#[derive(PartialEq, Message)]
pub struct ImportReply {
    #[prost(message, repeated, tag = "1")]
    pub imported: Vec<Imported>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub struct MoveRequest {
    #[prost(string, tag = "2")]
    pub source: String,
    #[prost(message, optional, tag = "4")]
    pub raw: Option<RawState>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(bytes = "vec", tag = "6")]
    pub private: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct MoveReply {
    #[prost(message, optional, tag = "1")]
    pub state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(bytes = "vec", tag = "3")]
    pub private: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub identity: Option<Identity>,
}

#[derive(PartialEq, Message)]
pub struct OpenReply {
    #[prost(message, repeated, tag = "1")]
    pub diagnostics: Vec<Diagnostic>,
    #[prost(message, optional, tag = "3")]
    pub result: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "4")]
    pub private: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct CloseRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub private: Vec<u8>,
}

#[derive(PartialEq, Message)]
pub struct ListRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub config: Option<DynamicValue>,
    #[prost(bool, tag = "3")]
    pub include_resource_object: bool,
    #[prost(int64, tag = "4")]
    pub limit: i64,
}

#[derive(PartialEq, Message)]
pub struct ListEvent {
    #[prost(message, optional, tag = "1")]
    pub identity: Option<Identity>,
    #[prost(string, tag = "2")]
    pub display_name: String,
    #[prost(message, optional, tag = "3")]
    pub state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "4")]
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(PartialEq, Message)]
pub struct Progress {
    #[prost(string, tag = "1")]
    pub message: String,
}

/// Exactly one field is set.
#[derive(PartialEq, Message)]
pub struct ActionEvent {
    #[prost(message, optional, tag = "1")]
    pub progress: Option<Progress>,
    #[prost(message, optional, tag = "2")]
    pub completed: Option<DiagnosticsReply>,
}

impl From<crate::Diagnostic> for Diagnostic {
    fn from(diagnostic: crate::Diagnostic) -> Self {
        Self {
            severity: match diagnostic.severity {
                Severity::Error => 1,
                Severity::Warning => 2,
            },
            summary: diagnostic.summary,
            detail: diagnostic.detail,
            attribute: Some(Path::from(&diagnostic.path)).filter(|path| !path.steps.is_empty()),
        }
    }
}

impl From<&crate::Path> for Path {
    fn from(path: &crate::Path) -> Self {
        let steps = path.steps().iter().map(|step| match step {
            crate::Step::Attribute(name) => Step { attribute: Some(name.clone()), ..Step::default() },
            crate::Step::Key(key) => Step { key: Some(key.clone()), ..Step::default() },
            crate::Step::Index(index) => Step { index: Some(*index as i64), ..Step::default() },
        });
        Self { steps: steps.collect() }
    }
}

impl From<&crate::Schema> for Schema {
    fn from(schema: &crate::Schema) -> Self {
        Self { block: Some(block(schema, &schema.description, schema.deprecation.as_deref())) }
    }
}

impl From<&crate::Schema> for IdentitySchema {
    fn from(schema: &crate::Schema) -> Self {
        let attributes = schema.attributes.iter().map(|(name, attribute)| IdentityAttribute {
            name: name.clone(),
            ty: attribute.ty.to_json().to_string().into_bytes(),
            required_for_import: attribute.required,
            optional_for_import: !attribute.required,
            description: attribute.description.into(),
        });
        Self { attributes: attributes.collect() }
    }
}

fn block(schema: &crate::Schema, description: &str, deprecation: Option<&str>) -> Block {
    let mut out = Block {
        description: description.into(),
        description_kind: MARKDOWN,
        deprecated: deprecation.is_some(),
        deprecation_message: deprecation.unwrap_or_default().into(),
        ..Block::default()
    };
    // Hundreds of slots may share one table, which is then encoded once.
    let mut encoded: BTreeMap<_, Bytes> = BTreeMap::new();
    for (name, entry) in &schema.attributes {
        match (entry.syntax, entry.ty.object()) {
            (Syntax::Block, Some(inner)) => out.block_types.push(NestedBlock {
                name: name.clone(),
                block: encoded
                    .entry((Arc::as_ptr(inner), entry.description, entry.deprecation))
                    .or_insert_with(|| block(inner, entry.description, entry.deprecation).encode_to_vec().into())
                    .clone(),
                nesting: nesting(&entry.ty),
                min_items: entry.min_items as i64,
                max_items: entry.max_items as i64,
            }),
            _ => out.attributes.push(attribute(name, entry)),
        }
    }
    out
}

fn attribute(name: &str, entry: &crate::Attribute) -> Attribute {
    let nested_type = entry.ty.object().filter(|_| entry.syntax == Syntax::Nested).map(|inner| Object {
        attributes: inner.attributes.iter().map(|(name, entry)| attribute(name, entry)).collect(),
        nesting: nesting(&entry.ty),
    });
    Attribute {
        name: name.into(),
        ty: if nested_type.is_some() { Vec::new() } else { entry.ty.to_json().to_string().into_bytes() },
        nested_type,
        description: entry.description.into(),
        description_kind: MARKDOWN,
        required: entry.required,
        optional: entry.optional,
        computed: entry.computed,
        sensitive: entry.sensitive,
        write_only: entry.write_only,
        deprecated: entry.deprecation.is_some(),
        deprecation_message: entry.deprecation.unwrap_or_default().into(),
    }
}

fn nesting(ty: &Type) -> i32 {
    match ty {
        Type::List(_) => 2,
        Type::Set(_) => 3,
        Type::Map(_) => 4,
        _ => 1,
    }
}
