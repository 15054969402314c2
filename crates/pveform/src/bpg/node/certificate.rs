//! The certificate that a node's web interface and API present, where it is the user's own.

use pve::{Method, Params, path};

use super::{node_name, timestamp};
use crate::prelude::*;

pub(super) const PATH: &str = "/nodes/{node_name}/certificates/custom";

pub fn certificate() -> Generic {
    let output = |field: Field| field.computed().volatile();
    let definition = Definition::sdk(
        "A certificate for a node's web interface and API, which restart to use it. Destroying it brings back the node's own.",
        [
            node_name(),
            pem("certificate").required().unsent().doc("The certificate, in PEM."),
            pem("certificate_chain").default("").unsent().doc("Intermediate certificates, in PEM."),
            pem("private_key").api("key").required().sensitive().unreadable().doc("The private key, in PEM and without a passphrase."),
            flag("overwrite").default(false).local().doc("Replaces a custom certificate that the node already has."),
            output(string("file_name")).api("filename").doc("Name of the file on the node."),
            output(string("ssl_fingerprint")).api("fingerprint").doc("SHA-256 fingerprint."),
            output(string("issuer")).doc("Who signed it."),
            output(string("subject")).doc("Whom it is for."),
            output(list(string("subject_alternative_names"))).api("san").doc("Names that it is valid for."),
            output(timestamp("start_date")).api("notbefore").doc("Start of its validity."),
            output(timestamp("expiration_date")).api("notafter").doc("End of its validity."),
            output(int("public_key_size")).api("public-key-bits").doc("Size of the key in bits."),
            output(string("public_key_type"))
                .api("public-key-type")
                .convert(Value::clone, |kind| kind.text().replace("rsaEncryption", "rsa").into())
                .doc("Kind of key, such as `rsa`."),
        ],
    )
    .example(
        r#"resource "proxmox_virtual_environment_certificate" "pve" {
  node_name   = "pve"
  certificate = file("pve.crt")
  private_key = file("pve.key")
}"#,
    )
    .import_id("pve");
    Generic::new(PATH, definition)
        .id("{node_name}_certificate")
        .imported_as("{node_name}")
        .created_by(Method::POST, PATH)
        .updates(Updates::Whole)
        .hooks(Certificate)
}

fn pem(name: &'static str) -> Field {
    string(name)
        .normalize(tidy)
        .pattern(r"(?s)(-----BEGIN .*-----END .*)?", "in PEM, from a `-----BEGIN` line to an `-----END` line")
}

/// Without the text that precedes it, indentation, blank lines or carriage returns.
fn tidy(pem: &str) -> String {
    let lines = pem[pem.find("-----BEGIN").unwrap_or(0)..].lines().map(str::trim);
    lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

/// The file that the node is to hold.
fn bundle(state: &Value) -> String {
    tidy(state["certificate"].text()) + &tidy(state["certificate_chain"].text())
}

/// What Proxmox tells of the node's custom certificate, whether it was uploaded or ordered.
pub(super) async fn installed(cx: &Context, state: &Value) -> Result<Option<Value>> {
    let all = cx.client()?.get_list(path!("/nodes/{}/certificates/info", state["node_name"]), Params::new()).await?;
    pve::require_keys(&all, &["filename"])?;
    Ok(all.iter().find(|info| info["filename"] == "pveproxy-ssl.pem").map(Value::from))
}

/// Refuses to put a certificate in the place of one that we did not make, unless the flag `permission` is set.
pub(super) async fn refuse_to_overwrite(cx: &Context, planned: &Value, permission: &str) -> Result<()> {
    match installed(cx, planned).await? {
        Some(other) if !planned[permission].is_true() => Err(Diagnostic::error(
            format!("{} already has a custom certificate", planned["node_name"]),
            format!(
                "It is for {}. Set {permission} = true to replace it, or import it by the node's name.",
                other["subject"]
            ),
        )),
        _ => Ok(()),
    }
}

/// Removes the certificate, unless another resource has put its own there since the refresh.
pub(super) async fn remove(
    cx: &Context,
    change: &mut Change,
    mut request: Request<'_>,
    fingerprint: &str,
) -> Result<()> {
    let is_ours = |info: Value| change.prior[fingerprint].is_zero() || info["fingerprint"] == change.prior[fingerprint];
    request.is_needed = installed(cx, &change.prior).await?.is_some_and(is_ours);
    request.params.set("restart", true);
    request.send(cx, change).await.map(drop)
}

struct Certificate;

#[async_trait]
impl Hooks for Certificate {
    /// Where the certificate ends and the chain begins makes no difference, and bpg's state has it all in one.
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        let others_differ = ["node_name", "private_key", "overwrite"]
            .iter()
            .any(|name| cx.definition().differs(name, &plan.prior, &plan.planned));
        if !others_differ && !plan.config.has_unknown() && bundle(&plan.prior) == bundle(&plan.planned) {
            plan.planned = plan.prior.clone();
        }
        Ok(())
    }

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        Ok(installed(cx, prior).await?.map(|info| {
            let state = generic.state_from(&info, prior);
            if tidy(info["pem"].text()) == bundle(prior) {
                state.with("certificate", &prior["certificate"]).with("certificate_chain", &prior["certificate_chain"])
            } else {
                state.with("certificate", &info["pem"]).with("certificate_chain", "")
            }
        }))
    }

    async fn write(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        match request.operation {
            Operation::Delete => return remove(cx, change, request, "ssl_fingerprint").await,
            Operation::Create => refuse_to_overwrite(cx, &change.planned, "overwrite").await?,
            Operation::Update => request.is_needed |= bundle(&change.prior) != bundle(&change.planned),
        }
        request.method = Method::POST;
        request.params.set("certificates", bundle(&change.planned));
        request.params.set("force", change.prior.is_set() || change.planned["overwrite"].is_true());
        request.params.set("restart", true);
        request.send(cx, change).await.map(drop)
    }
}
