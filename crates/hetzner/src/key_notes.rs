//! Notes on subnets and routes, copied to labels on the cluster's SSH key while the provider state may
//! never be saved. The key is the first resource to be created, and the last to be deleted.

use kedger_engine::Failure;
use ring::digest::{SHA256, digest};

use crate::api::{Resource, SshKey};
use crate::notes::Note;
use crate::project::Project;

const PREFIX: &str = "kedger/note.";

impl Project {
    /// Adds a note to the key, or removes it. Call it only while holding the `network_turn` lock.
    pub async fn note_on_key(&self, note: &Note, holds: bool) -> Result<(), Failure> {
        if !self.notes.are_provisional() {
            return Ok(());
        }
        let (name, value) = label(note);
        for key in self.owned::<SshKey>().await? {
            let mut labels = key.labels().clone();
            labels.remove(&name);
            labels.extend(holds.then(|| (name.clone(), value.clone())));
            if labels != *key.labels() {
                let relabelled = self.client.relabel::<SshKey>(key.id(), &labels).await;
                relabelled.map_err(Failure::repeatable)?;
            }
        }
        Ok(())
    }

    /// Copies the notes on those of these keys that are the cluster's into the provider state.
    pub async fn read_key_notes(&self, keys: &[SshKey]) -> Result<(), Failure> {
        let own = keys.iter().filter(|key| self.naming.owns(*key));
        for (name, value) in own.flat_map(Resource::labels) {
            if let Some(note) = note(name, value) {
                self.notes.write(&note).await?;
            }
        }
        Ok(())
    }
}

/// A label can hold neither a space nor a slash.
fn label(note: &Note) -> (String, String) {
    let text = note.text();
    let hash = hex::encode(digest(&SHA256, text.as_bytes()));
    let value = text.replace(' ', "_").replace('/', "-");
    (format!("{PREFIX}{hash:.8}"), value)
}

fn note(name: &str, value: &str) -> Option<Note> {
    name.strip_prefix(PREFIX)?;
    Note::parse(&value.replace('_', " ").replace('-', "/"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Route;

    #[test]
    fn the_longest_note_fits_in_a_label_and_reads_back() {
        let route = Route {
            destination: "192.168.100.128/25".parse().unwrap(),
            gateway: [192, 168, 200, 200].into(),
        };
        let written = Note::Route((1 << 53) - 1, route);
        let (name, value) = label(&written);
        assert!(kedger_spec::is_label_word(&value) && value.len() <= 63);
        assert_eq!(note(&name, &value), Some(written));
        assert_eq!(note("kedger/name", &value), None);
    }
}
