//! Puts one question to a guest.
//!
//! A silent agent holds one of a node's three workers for three seconds. So at most two questions are out at once,
//! and at most one of them to a guest that is not known to answer.

use std::collections::HashMap;
use std::sync::Mutex;

use pve::{Contended, Params};

use super::Addresses;
use crate::guests::lock;
use crate::{Guests, Kind, Observed, boxed};

/// How many silent agents a refresh sits through on one node, among those that answered last time, and again among
/// those that did not.
const SILENCES_PER_REFRESH: u8 = 2;

#[derive(Debug)]
pub enum Answer {
    Given(Addresses),
    /// The agent is missing, or not up yet.
    Silent,
    /// Silent agents on the node have used up the time that a refresh gives them.
    NotAsked,
    Failed(pve::Error),
}

#[derive(Default)]
pub(crate) struct Silences(Mutex<HashMap<(String, bool), u8>>);

impl Guests {
    /// Asks for a plan: once, and only while the node's silent agents have not taken too long.
    pub async fn glance(&self, guest: &Observed, answered_before: bool) -> Answer {
        self.ask_within(guest, answered_before, Some(SILENCES_PER_REFRESH)).await
    }

    pub(crate) async fn ask(&self, guest: &Observed, answered_before: bool) -> Answer {
        self.ask_within(guest, answered_before, None).await
    }

    #[boxed]
    async fn ask_within(&self, guest: &Observed, answered_before: bool, silences: Option<u8>) -> Answer {
        let place = &guest.place;
        let lane = (place.node.clone(), answered_before);
        let spent = || {
            silences.is_some_and(|limit| lock(&self.ledger.silences.0).get(&lane).is_some_and(|count| *count >= limit))
        };
        let question = async {
            if place.kind == Kind::Container {
                let list = self.client.get(place.path().sub("interfaces"), Params::new()).await?;
                return Ok(Answer::Given(Addresses::parse(&list)));
            }
            let doubtful = Contended::Named(format!("doubtful agents on {}", place.node), 1);
            let _doubtful = if answered_before { None } else { Some(self.client.acquire(doubtful).await?) };
            let _turn = self.client.acquire(Contended::Agents(place.node.clone())).await?;
            if spent() {
                return Ok(Answer::NotAsked);
            }
            match self.client.get(place.path().sub("agent/network-get-interfaces"), Params::new()).await {
                // An agent that refuses the command is passed on as a success.
                Ok(reply) => match reply["result"]["error"]["desc"].as_str() {
                    Some(why) => Err(pve::Error::invalid(format!("The guest agent refused: {why}"))),
                    None => Ok(Answer::Given(Addresses::parse(&reply["result"]))),
                },
                Err(error) if error.is(pve::Kind::AgentSilent) => {
                    if silences.is_some() {
                        *lock(&self.ledger.silences.0).entry(lane.clone()).or_default() += 1;
                    }
                    Ok(Answer::Silent)
                }
                Err(error) => Err(error),
            }
        };
        question.await.unwrap_or_else(Answer::Failed)
    }
}
