//! What a token says, once its signature has been checked.

use chrono::{DateTime, TimeDelta, Utc};
use doorward_gate::{Error, Login, Result, name};
use doorward_policy::{Oidc, Person};
use doorward_value::Value;

/// How far the provider's clock may be ahead of ours. Expiry gets no such grace.
const CLOCK_SKEW: TimeDelta = TimeDelta::seconds(30);

/// Where providers name the client: OpenID Connect, RFC 9068, Okta and Entra's first version.
const CLIENT_CLAIMS: [&str; 4] = ["azp", "client_id", "cid", "appid"];

/// A JSON object that the provider stands behind.
pub(super) struct Claims(pub(super) Value);

impl Claims {
    pub(super) fn is_for(&self, audience: &str) -> bool {
        one_or_many(&self.0["aud"]).iter().any(|given| given == audience)
    }

    pub(super) fn client(&self) -> Option<&str> {
        CLIENT_CLAIMS.iter().find_map(|claim| self.0[claim].as_str())
    }

    /// Fails unless the token is in force.
    pub(super) fn login(&self, oidc: &Oidc, audience: &str) -> Result<Login> {
        let time = |claim: &Value| DateTime::from_timestamp(claim.as_f64()? as i64, 0);
        let ends = time(&self.0["exp"]).ok_or(Error::BadToken("it has no expiry"))?;
        let now = Utc::now();
        if ends <= now {
            return Err(Error::BadToken("it has expired"));
        }
        if self.0.get("nbf").is_some_and(|nbf| time(nbf).is_none_or(|at| at > now + CLOCK_SKEW)) {
            return Err(Error::BadToken("it is not valid yet"));
        }
        if self.0.get("cnf").is_some() {
            return Err(Error::BadToken("it is bound to a key, and Doorward takes bearer tokens"));
        }
        let subject = as_name(&self.0["sub"]).ok_or(Error::BadToken("it has no subject"))?;
        Ok(Login {
            issuer: oidc.issuer.clone(),
            subject: subject.to_owned(),
            audience: audience.to_owned(),
            client: self.client().map(str::to_owned),
            ends,
        })
    }

    /// The person, named as on a key so that the two count as one.
    pub(super) fn person(&self, oidc: &Oidc) -> Result<Person> {
        let name = as_name(self.get(&oidc.name_claim)).filter(|name| is_unambiguous(name));
        let name = name.ok_or(Error::BadToken("it has no usable name in `oidc.name_claim`"))?;
        let is_address = name.contains('@') || oidc.name_claim == "email";
        if is_address && !oidc.trust_unverified_email && !self.verifies(name) {
            return Err(Error::BadToken(
                "its e-mail address is not verified; Okta's and Entra's access tokens never say \
                 that it is, and need `oidc.trust_unverified_email`",
            ));
        }
        // A rule may restrict a group, so one that cannot be read is not simply left out.
        if self.keeps_elsewhere(&oidc.groups_claim) {
            return Err(Error::BadToken(
                "its groups were left out, as Entra does when there are too many (a groups \
                 overage); have the provider send only the groups assigned to this application",
            ));
        }
        let groups = one_or_many(self.get(&oidc.groups_claim)).iter();
        let groups: Option<Vec<_>> = groups.map(|it| as_name(it).map(str::to_owned)).collect();
        let mut groups = groups.ok_or(Error::BadToken("its groups are not a list of names"))?;
        groups.sort_unstable();
        groups.dedup();
        let admin = oidc.administers(&groups);
        Ok(Person { name: name.to_lowercase(), groups, admin })
    }

    /// Adds what the userinfo endpoint says of the same subject.
    pub(super) fn supplement(&mut self, more: Self) -> Result<()> {
        match (&mut self.0, more.0) {
            (Value::Object(known), Value::Object(more)) if known.get("sub") == more.get("sub") => {
                // That one address is verified says nothing of another.
                if more.get("email").is_some_and(|email| known.get("email") != Some(email)) {
                    known.remove("email_verified");
                }
                known.extend(more);
                Ok(())
            }
            _ => Err(Error::BadToken("the provider's userinfo is about someone else")),
        }
    }

    /// A claim by its name, which may hold dots, or else by its path.
    pub(super) fn get(&self, claim: &str) -> &Value {
        self.0.get(claim).unwrap_or_else(|| claim.split('.').fold(&self.0, |at, step| &at[step]))
    }

    /// Whether the token says that it lacks the value of `claim`: by OpenID Connect's distributed
    /// claims, or by Entra's own marks.
    fn keeps_elsewhere(&self, claim: &str) -> bool {
        let top = claim.split('.').next().unwrap_or(claim);
        let has_groups = self.0["hasgroups"] == true || self.0["hasgroups"] == "true";
        [claim, top].iter().any(|name| self.0["_claim_names"].get(name).is_some())
            || claim == "groups" && (has_groups || self.0.get("groups:src1").is_some())
    }

    fn verifies(&self, address: &str) -> bool {
        // Some providers write the boolean as text.
        (self.0["email_verified"] == true || self.0["email_verified"] == "true")
            && self.0["email"].as_str().is_some_and(|email| email.eq_ignore_ascii_case(address))
    }
}

fn one_or_many(claim: &Value) -> &[Value] {
    match claim {
        Value::Null => &[],
        Value::Array(many) => many,
        one => std::slice::from_ref(one),
    }
}

fn as_name(claim: &Value) -> Option<&str> {
    claim.as_str().filter(|text| name::check("a claim", text).is_ok())
}

/// Whether lower case keeps the name apart from other people's. The Kelvin sign would become `k`.
fn is_unambiguous(name: &str) -> bool {
    let survives = |letter: char| {
        letter.to_lowercase().eq([letter])
            || letter.to_lowercase().flat_map(char::to_uppercase).eq([letter])
    };
    name == name.trim() && name.chars().all(survives)
}
