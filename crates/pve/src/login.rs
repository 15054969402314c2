//! Logs in when first needed, and keeps the ticket fresh.

use std::sync::{Arc, Weak};
use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, header};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::time::Instant;

use crate::client::{Call, Inner};
use crate::{Client, Error, Kind, Lenient, Params, Result, Secret};

/// Tickets last two hours.
const RENEW_AFTER: Duration = Duration::from_secs(3600);
const RENEWAL_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Login {
    /// `user@realm!name=secret`
    Token(Secret),
    Password {
        user: String,
        password: Secret,
        otp: Option<Secret>,
    },
    Ticket {
        ticket: Secret,
        csrf_token: Secret,
    },
}

impl Login {
    /// Checks the form of an API token.
    pub fn token(text: &str) -> Result<Self> {
        let text = text.trim().trim_start_matches("PVEAPIToken=");
        match text.rsplit_once('=') {
            Some((id, secret)) if id.contains('@') && id.contains('!') && !secret.is_empty() => {
                Ok(Self::Token(Secret::new(text)))
            }
            _ => Err(Error::invalid("An API token has the form user@realm!name=secret.")),
        }
    }

    /// Who Proxmox takes us for: `user@realm`, or `user@realm!name` with a token.
    pub fn identity(&self) -> String {
        match self {
            Self::Token(token) => token.expose().rsplit_once('=').map_or("", |(id, _)| id).into(),
            Self::Password { user, .. } => user.clone(),
            Self::Ticket { ticket, .. } => ticket_field(ticket, 1).unwrap_or_default(),
        }
    }

    pub(crate) fn secrets(&self) -> Vec<&str> {
        match self {
            Self::Token(token) => token.expose().rsplit('=').take(1).collect(),
            Self::Password { password, .. } => vec![password.expose()],
            Self::Ticket { ticket, csrf_token } => vec![ticket.expose(), csrf_token.expose()],
        }
    }

    pub(crate) fn advice(&self) -> String {
        let who = self.identity();
        match self {
            Self::Token(_) => format!(
                "Proxmox refused the API token {who}. Check its secret, and that neither it nor \
                 its user has expired or been disabled."
            ),
            Self::Password { .. } => format!(
                "Proxmox refused the login of {who}. Check the realm (such as @pam or @pve), the \
                 password, and the one-time code if the account has one."
            ),
            Self::Ticket { .. } => format!(
                "Proxmox refused the ticket of {who}. Tickets last two hours: get a new one, \
                 together with its CSRF token."
            ),
        }
    }

    /// Whether we could log in again from scratch. A one-time code must never be sent twice.
    fn is_repeatable(&self) -> bool {
        matches!(self, Self::Password { otp: None, .. })
    }
}

/// A field of `PVE:<user>:<hex time>::<signature>`.
fn ticket_field(ticket: &Secret, index: usize) -> Option<String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let ticket = ticket.expose();
    let plain = if ticket.contains(':') { ticket.into() } else { decode(ticket) };
    plain.split(':').nth(index).map(decode)
}

#[derive(Default)]
pub(crate) enum Session {
    #[default]
    NotYet,
    Open(Ticket),
    /// Kept, so that a wrong password is tried once and not once for each resource.
    Refused(Error),
}

pub(crate) struct Ticket {
    headers: HeaderMap,
    ticket: Secret,
    renew_at: Instant,
}

impl Ticket {
    fn new(ticket: Secret, csrf_token: &str, age: Duration) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.insert(header::COOKIE, secret_header(&format!("PVEAuthCookie={}", ticket.expose()))?);
        headers.insert("csrfpreventiontoken", secret_header(csrf_token)?);
        Ok(Self { headers, ticket, renew_at: Instant::now() + RENEW_AFTER.saturating_sub(age) })
    }

    fn from_reply(reply: &Value) -> Result<Self> {
        match (reply["ticket"].text(), reply["CSRFPreventionToken"].text()) {
            (Some(ticket), Some(csrf_token)) => Self::new(Secret::new(ticket), &csrf_token, Duration::ZERO),
            _ => Err(Error::new(Kind::BadReply, "The reply to the login holds no ticket.")),
        }
    }
}

pub(crate) fn secret_header(text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text.trim())
        .map_err(|_| Error::invalid("A token, ticket or header holds a line break or another control character."))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Client {
    /// The headers that authenticate a request. Concurrent callers share one login.
    pub(crate) async fn credentials(&self) -> Result<HeaderMap> {
        let login = &self.inner.config.login;
        if let Login::Token(token) = login {
            let value = secret_header(&format!("PVEAPIToken={}", token.expose()))?;
            return Ok(HeaderMap::from_iter([(header::AUTHORIZATION, value)]));
        }
        let mut session = self.inner.session.lock().await;
        loop {
            match &mut *session {
                Session::Refused(error) => return Err(error.clone()),
                Session::Open(ticket) if Instant::now() < ticket.renew_at => {
                    return Ok(ticket.headers.clone());
                }
                Session::Open(ticket) => match self.renew(ticket).await {
                    Ok(renewed) => *ticket = renewed,
                    Err(error) if error.is(Kind::Unauthenticated) && login.is_repeatable() => {
                        *session = Session::NotYet
                    }
                    // The old ticket may have an hour left. If not, the request will say so.
                    Err(_) => ticket.renew_at = Instant::now() + RENEWAL_RETRY,
                },
                Session::NotYet => match self.log_in().await {
                    Ok(ticket) => {
                        *session = Session::Open(ticket);
                        if !login.is_repeatable() {
                            tokio::spawn(keep_alive(Arc::downgrade(&self.inner)));
                        }
                    }
                    Err(error) if error.is(Kind::Unauthenticated) => *session = Session::Refused(error),
                    Err(error) => return Err(error),
                },
            }
        }
    }

    /// Drops the ticket that was refused with `sent`, and says whether a new login is possible.
    pub(crate) async fn forget_ticket(&self, sent: &HeaderMap) -> bool {
        let repeatable = self.inner.config.login.is_repeatable();
        let mut session = self.inner.session.lock().await;
        if repeatable && matches!(&*session, Session::Open(ticket) if ticket.headers == *sent) {
            *session = Session::NotYet;
        }
        repeatable
    }

    async fn log_in(&self) -> Result<Ticket> {
        let (password, otp) = match &self.inner.config.login {
            Login::Password { password, otp, .. } => (password, otp),
            Login::Ticket { ticket, csrf_token } => {
                let issued = ticket_field(ticket, 2).and_then(|hex| u32::from_str_radix(&hex, 16).ok());
                let age = self.server_time() - i64::from(issued.unwrap_or(0));
                return Ticket::new(ticket.clone(), csrf_token.expose(), Duration::from_secs(age.max(0) as u64));
            }
            Login::Token(_) => return Err(Error::invalid("An API token needs no login.")),
        };
        let reply = self.ask_for_ticket(Params::new().with("password", password)).await?;
        if reply["NeedTFA"].flag() != Some(true) {
            return Ticket::from_reply(&reply);
        }
        let Some(otp) = otp else {
            return Err(Error::new(Kind::Unauthenticated, format!("{} needs a second factor.", self.identity()))
                .advise("Use an API token, or give the current one-time code as otp."));
        };
        let code = otp.expose().replace(' ', "");
        let answer = if code.contains(':') { code } else { format!("totp:{code}") };
        let challenge = reply["ticket"].text().map(Secret::new);
        let params = Params::new().with("password", answer).with_some("tfa-challenge", challenge);
        // Whatever went wrong, the code may have been spent.
        let spent = |error: Error| match error.kind() {
            Kind::Unauthenticated => error,
            _ => Error::new(Kind::Unauthenticated, error.message()).advise("Try again with a new one-time code."),
        };
        Ticket::from_reply(&self.ask_for_ticket(params).await.map_err(spent)?)
    }

    /// An unexpired ticket serves as the password, and needs no second factor.
    async fn renew(&self, ticket: &Ticket) -> Result<Ticket> {
        Ticket::from_reply(&self.ask_for_ticket(Params::new().with("password", &ticket.ticket)).await?)
    }

    async fn ask_for_ticket(&self, params: Params) -> Result<Value> {
        let repeatable = params.get("tfa-challenge").is_none();
        let mut call = Call::new(Method::POST, "/access/ticket".into(), params.with("username", self.identity()));
        call.repeatable = repeatable;
        self.send(&call, &HeaderMap::new()).await.map(|mut reply| reply["data"].take())
    }
}

/// Renews a ticket that could not be replaced, even while no request is made.
fn keep_alive(inner: Weak<Inner>) -> futures_util::future::BoxFuture<'static, ()> {
    Box::pin(async move {
        loop {
            tokio::time::sleep(RENEW_AFTER / 4).await;
            let Some(inner) = inner.upgrade() else { return };
            // A failure shows in the next request.
            _ = Client::from_inner(inner).credentials().await;
        }
    })
}
