//! Parsing the output of the etcd scripts. Nothing here does I/O.

use std::net::{Ipv4Addr, SocketAddrV4};

use serde::Deserialize;
use serde_json::Value;

use super::unit;
use crate::etcd::{DataDirectory, Database, Member, MemberList};

/// Lines of a topic, a member's unit and a value.
pub(crate) struct Answer(pub String);

/// A member with its etcd member ID.
pub(super) struct Entry {
    pub id: u64,
    pub member: Member,
}

#[derive(Deserialize)]
struct Listed {
    id: u64,
    #[serde(default)]
    name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    is_learner: bool,
}

impl Answer {
    pub fn values(&self, topic: &str, cluster: &str) -> impl Iterator<Item = &str> + use<'_> {
        let start = format!("{topic}\t{}\t", unit(cluster));
        (self.0.lines()).filter_map(move |line| line.strip_prefix(&start))
    }

    fn documents(&self, topic: &str, cluster: &str) -> Vec<Value> {
        let values = self.values(topic, cluster);
        values
            .filter_map(|value| serde_json::from_str(value).ok())
            .collect()
    }

    /// The address of the machine's own member.
    pub fn own(&self, cluster: &str) -> Option<Ipv4Addr> {
        self.values("own", cluster).find_map(address_in)
    }

    /// `None` if the machine's own member did not return a member list.
    pub(super) fn entries(&self, cluster: &str) -> Option<Vec<Entry>> {
        let listed = self.values("members", cluster).next()?;
        let listed: Vec<Listed> = serde_json::from_str(listed).ok()?;
        let (reads, statuses) = (
            self.documents("read", cluster),
            self.documents("status", cluster),
        );
        let entry = |listed: Listed| {
            let is_own = |reply: &&Value| reply["header"]["member_id"] == listed.id;
            let status = statuses.iter().map(|one| &one[0]["Status"]).find(is_own);
            let leader = status.and_then(|status| status["leader"].as_u64());
            let is_healthy = match listed.is_learner {
                // A learner serves no requests until it has applied all entries from before its own start.
                true => !reads.is_empty() && leader.is_some_and(|leader| leader != 0),
                false => reads.iter().any(|read| is_own(&read)),
            };
            let member = Member {
                address: listed.peer_urls.iter().find_map(|url| address_in(url))?,
                is_voter: !listed.is_learner,
                is_healthy,
                is_leader: is_healthy && leader == Some(listed.id),
                name: listed.name.replace(char::is_control, " "),
            };
            let id = listed.id;
            Some(Entry { id, member })
        };
        listed.into_iter().map(entry).collect()
    }

    pub fn database(&self, cluster: &str) -> Option<Database> {
        let reply = self.documents("database", cluster).pop()?;
        let status = &reply[0]["Status"];
        let has_alarm = |kind| {
            status["errors"]
                .to_string()
                .contains(&format!("alarm:{kind}"))
        };
        Some(Database {
            cluster: cluster.to_owned(),
            size: status["dbSize"].as_u64()?,
            size_in_use: status["dbSizeInUse"].as_u64()?,
            is_full: has_alarm("NOSPACE"),
            is_corrupt: has_alarm("CORRUPT"),
        })
    }

    pub fn store(&self, cluster: &str) -> Option<DataDirectory> {
        self.values("store", cluster).find_map(|word| match word {
            "absent" => Some(DataDirectory::Absent),
            "blank" => Some(DataDirectory::Blank),
            "joining" => Some(DataDirectory::Joining),
            "held" => Some(DataDirectory::Held),
            "damaged" => Some(DataDirectory::Damaged),
            "filled" => Some(DataDirectory::Filled),
            _ => None,
        })
    }

    pub fn member_list(&self, cluster: &str) -> MemberList {
        let entries = self.entries(cluster).into_iter().flatten();
        let mut members: Vec<_> = entries.map(|entry| entry.member).collect();
        members.sort_by_key(|member| member.address);
        MemberList {
            name: cluster.to_owned(),
            members,
        }
    }
}

fn address_in(url: &str) -> Option<Ipv4Addr> {
    let socket: SocketAddrV4 = url.strip_prefix("https://")?.parse().ok()?;
    Some(*socket.ip())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMBERS: &str = concat!(
        "members\tetcd-main\t",
        r#"[{"id":18446744073709551615,"peerURLs":["https://192.0.2.1:2380"],"name":"a"},"#,
        r#"{"id":2,"peerURLs":["https://192.0.2.2:2380"],"name":"b","isLearner":true},"#,
        r#"{"id":3,"peerURLs":["https://192.0.2.3:2380"],"isLearner":true}]"#,
        "\nstatus\tetcd-main\t",
        r#"[{"Status":{"header":{"member_id":18446744073709551615},"leader":18446744073709551615}}]"#,
        "\nstatus\tetcd-main\t",
        r#"[{"Status":{"header":{"member_id":2},"leader":18446744073709551615}}]"#,
    );
    const READ: &str = "\nread\tetcd-main\t{\"header\":{\"member_id\":18446744073709551615}}";

    #[test]
    fn each_member_is_judged_by_its_own_replies() {
        let answer = Answer([MEMBERS, READ].concat());
        assert_eq!(
            answer.member_list("main").to_string(),
            "a at 192.0.2.1 leads, b at 192.0.2.2 learns, a new member at 192.0.2.3 is unhealthy"
        );
        assert_eq!(
            answer.member_list("events").to_string(),
            "no member answers"
        );
    }

    #[test]
    fn without_a_read_nobody_is_healthy_whatever_they_say_of_a_leader() {
        let members = Answer(MEMBERS.to_owned()).member_list("main").members;
        assert_eq!(members.len(), 3);
        assert!(members.iter().all(|one| !one.is_healthy && !one.is_leader));
    }
}
