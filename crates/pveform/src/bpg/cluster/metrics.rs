//! Servers that the nodes send their metrics to.

use pve::{Method, Version};

use super::{disable, entry_name};
use crate::prelude::*;

const PATH: &str = "/cluster/metrics/server/{name}";
/// Each type of server, with the start of the names that only it has.
const TYPES: [(&str, &str); 3] =
    [("influxdb", "influx_"), ("graphite", "graphite_"), ("opentelemetry", "opentelemetry_")];

pub fn server() -> Generic {
    let definition = Definition::framework(
        "An InfluxDB, Graphite or OpenTelemetry server for the cluster's metrics. Proxmox tests the connection on each write.",
        [
            id(),
            entry_name("name").api("id").doc("Name of the server in Proxmox."),
            string("type").required().replace().one_of(TYPES.map(|(kind, _)| kind)).doc("Kind of server. `opentelemetry` needs Proxmox VE 9."),
            string("server").required().always_sent().doc("Host name or address."),
            int("port").required().always_sent().range(1..=65536).doc("Port that it listens on."),
            disable().doc("Stops sending to it."),
            int("mtu").range(512..=65536).doc("Largest UDP packet, in bytes."),
            int("timeout").range(0..).doc("Seconds to wait for a TCP or HTTP connection."),
            string("influx_db_proto").api("influxdbproto").one_of(["udp", "http", "https"]).doc("Protocol for InfluxDB. By default `udp`."),
            string("influx_api_path_prefix").api("api-path-prefix").doc("Path at which a reverse proxy serves InfluxDB."),
            string("influx_organization").api("organization").doc("InfluxDB organization."),
            string("influx_bucket").api("bucket").doc("InfluxDB bucket or database."),
            int("influx_max_body_size").api("max-body-size").range(1..).doc("Largest request to InfluxDB, in bytes."),
            flag("influx_verify").api("verify-certificate").doc("Checks InfluxDB's certificate, as Proxmox does by default."),
            string("influx_token").api("token").sensitive().unreadable().doc("InfluxDB access token, or `user:password`."),
            string("graphite_path").api("path").doc("Root of the metrics' names in Graphite."),
            string("graphite_proto").api("proto").one_of(["udp", "tcp"]).doc("Protocol for Graphite. By default `udp`."),
            string("opentelemetry_proto").api("otel-protocol").one_of(["http", "https"]).doc("Protocol for OpenTelemetry. By default `https`."),
            string("opentelemetry_path").api("otel-path").doc("Path of the collector. By default `/v1/metrics`."),
            int("opentelemetry_timeout").api("otel-timeout").range(1..=10).doc("Seconds to wait for the collector."),
            string("opentelemetry_headers").api("otel-headers").sensitive().doc("Further HTTP headers, as a JSON object in Base64."),
            flag("opentelemetry_verify_ssl").api("otel-verify-ssl").doc("Checks the collector's certificate, as Proxmox does by default."),
            int("opentelemetry_max_body_size").api("otel-max-body-size").range(1024..).doc("Largest request to the collector, in bytes."),
            string("opentelemetry_resource_attributes").api("otel-resource-attributes").doc("Attributes for every metric, as a JSON object in Base64."),
            string("opentelemetry_compression").api("otel-compression").one_of(["gzip", "none"]).doc("Compression of requests to the collector."),
        ],
    )
    .example(
        r#"resource "proxmox_metrics_server" "influx" {
  name   = "influx"
  type   = "influxdb"
  server = "metrics.example.com"
  port   = 8089
}"#,
    )
    .import_id("influx")
    .with_write_only("influx_token");
    Generic::new(PATH, definition).created_by(Method::POST, PATH).hooks(Server)
}

struct Server;

#[async_trait]
impl Hooks for Server {
    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        let Some(own) = config["type"].as_str() else {
            return Ok(());
        };
        for (kind, prefix) in TYPES.into_iter().filter(|(kind, _)| !own.eq_ignore_ascii_case(kind)) {
            for (name, _) in config.entries().filter(|(name, value)| name.starts_with(prefix) && value.is_set()) {
                let detail =
                    format!("{name} is for the type {kind}, and this server's is {own}. Remove it, or change type.");
                call.report(Diagnostic::error(format!("Invalid {name}"), detail).at(name));
            }
        }
        Ok(())
    }

    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if cx.is_configured() && plan.planned["type"] == "opentelemetry" {
            cx.require(Version(9, 0, 0), "type = \"opentelemetry\"").await?;
        }
        Ok(())
    }
}
