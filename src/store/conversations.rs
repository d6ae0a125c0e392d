//! Queries for stored conversations. Each has one row with its state and expiry time, and one for
//! each exchange, so that a turn writes only what it adds.

use super::origin::now_micros;
use super::statement::{Params, Statements};
use super::{Access, Origin, ROW_TIMEOUT, Result, Store};

/// The size that is counted for each conversation in addition to its records: its id and indexes.
pub(super) const ROW_OVERHEAD_BYTES: u64 = 256;
/// Larger than a page, so that the probe needs new space as a real turn does.
const PROBE_BYTES: usize = 16 * 1024;
/// How many conversations of identical chats a request tries to claim, while others claim them too.
const MAX_CLAIMS: i64 = 8;

pub(crate) struct ConversationRows {
    pub generation: i64,
    pub bytes: usize,
    /// Unix time in milliseconds.
    pub expires_at: i64,
    /// Empty, like the exchanges, if the conversation is larger than the reader asked for.
    pub record: String,
    /// The position and the record of each, oldest first.
    pub exchanges: Vec<(i64, String)>,
}

pub(crate) struct ExchangeRow {
    pub position: i64,
    pub turns: i64,
    pub record: String,
}

/// One change to a conversation.
#[derive(Default)]
pub(crate) struct ConversationWrite {
    pub owner: String,
    pub id: String,
    /// Tells a conversation from a deleted one with the same id. If it is set, only that
    /// conversation is changed. Otherwise one is created if there is none.
    pub generation: Option<i64>,
    pub expires_at: i64,
    /// The digest by which a chat with no id finds the conversation.
    pub chat: Option<String>,
    /// Among the conversations with one digest, a chat prefers those with its own instructions.
    pub instructions: String,
    pub origin: Origin,
    /// The position of the turn's running exchange, which is deleted.
    pub running: i64,
    /// Whether that exchange was stored. If it is gone, the user has taken it back, so nothing is written.
    pub is_announced: bool,
    /// Whether the change is soon replaced, and so need not survive a power failure.
    pub is_provisional: bool,
    pub exchanges: Vec<ExchangeRow>,
    pub deleted: Vec<i64>,
    /// The exchanges before this position are deleted too.
    pub first_position: i64,
    /// The oldest exchanges beyond this many turns or bytes are deleted, but never the newest.
    pub limits: Option<(usize, usize)>,
}

pub(crate) struct ClaimedConversation {
    pub id: String,
    pub generation: i64,
    pub record: String,
    pub has_same_instructions: bool,
}

/// Returns the Unix time in milliseconds.
pub(crate) fn now_millis() -> i64 {
    now_micros() / 1000
}

impl ConversationWrite {
    /// Given each exchange's position, turns and bytes, newest first, returns the first position to
    /// keep and the bytes from there on.
    fn kept(&self, sizes: &[(i64, i64, i32)]) -> (i64, i64) {
        let (max_turns, max_bytes) = self.limits.unwrap_or((usize::MAX, usize::MAX));
        let (mut turns, mut bytes) = (0, 0);
        for &(position, more_turns, more_bytes) in sizes {
            turns += more_turns as usize;
            let fits = turns <= max_turns && bytes + more_bytes as usize <= max_bytes;
            if position < self.first_position || (!fits && bytes > 0) {
                return (position + 1, bytes as i64);
            }
            bytes += more_bytes as usize;
        }
        (i64::MIN, bytes as i64)
    }
}

impl Store {
    /// Returns a conversation, with its records if they have at most `max_bytes`.
    pub(crate) async fn conversation(
        &self,
        owner: &str,
        id: &str,
        max_bytes: usize,
    ) -> Result<Option<ConversationRows>> {
        const SELECT: &str = "SELECT generation, bytes, expires_at, \
            CASE WHEN bytes <= $4 THEN record ELSE '' END FROM router_conversations \
            WHERE owner = $1 AND id = $2 AND expires_at > $3";
        const EXCHANGES: &str = "SELECT position, record FROM router_exchanges \
            WHERE owner = $1 AND id = $2 ORDER BY position";
        let (max_bytes, now) = (i64::try_from(max_bytes).unwrap_or(i64::MAX), now_millis());
        transaction!(self, Access::Read, ROW_TIMEOUT, |db| {
            let found = db.rows(SELECT, &[&owner, &id, &now, &max_bytes]).await?;
            let row: Option<(i64, i64, i64, String)> = found.into_iter().next();
            let mut exchanges = Vec::new();
            if row.as_ref().is_some_and(|row| row.1 <= max_bytes) {
                exchanges = db.rows(EXCHANGES, &[&owner, &id]).await?;
            }
            row.map(|(generation, bytes, expires_at, record)| ConversationRows {
                generation,
                bytes: bytes as usize,
                expires_at,
                record,
                exchanges,
            })
        })
    }

    /// Finds a conversation by its chat's digest, and removes the digest, so that no other request
    /// finds it.
    pub(crate) async fn claim_conversation(
        &self,
        chat: &str,
        instructions: &str,
    ) -> Result<Option<ClaimedConversation>> {
        const SELECT: &str = "SELECT owner, id FROM router_conversations \
            WHERE chat = $1 AND expires_at > $2 ORDER BY instructions <> $3 LIMIT $4";
        const CLAIM: &str = "UPDATE router_conversations SET chat = NULL \
            WHERE owner = $1 AND id = $2 AND chat = $3 \
            RETURNING generation, record, instructions = $4";
        transaction!(self, Access::UnsyncedSave, ROW_TIMEOUT, |db| {
            let params: Params = &[&chat, &now_millis(), &instructions, &MAX_CLAIMS];
            let mut claimed = None;
            for (owner, id) in db.rows::<(String, String)>(SELECT, params).await? {
                let mut won = db.rows(CLAIM, &[&owner, &id, &chat, &instructions]).await?;
                if let Some((generation, record, has_same_instructions)) = won.pop() {
                    claimed = Some(ClaimedConversation {
                        id,
                        generation,
                        record,
                        has_same_instructions,
                    });
                    break;
                }
            }
            claimed
        })
    }

    /// Changes a conversation while holding a lock on its row, so that concurrent changes are
    /// serialised. `update` makes its new record from the old one, which is `{}` at first. Returns its
    /// generation and the bytes by which it grew, or `None` if it has been deleted or the user erased.
    pub(crate) async fn write_conversation(
        &self,
        write: &ConversationWrite,
        update: impl FnOnce(String) -> Result<String>,
    ) -> Result<Option<(i64, u64)>> {
        const DELETE_EXPIRED: &str =
            "DELETE FROM router_conversations WHERE owner = $1 AND id = $2 AND expires_at <= $3";
        const CREATE_OR_LOCK: &str = "INSERT INTO router_conversations \
            (owner, id, generation, expires_at, record) VALUES ($1, $2, $3, 0, '{}') \
            ON CONFLICT (owner, id) DO UPDATE SET bytes = router_conversations.bytes \
            RETURNING generation, bytes, record";
        const LOCK: &str = "UPDATE router_conversations SET bytes = bytes \
            WHERE owner = $1 AND id = $2 AND generation = $3 RETURNING generation, bytes, record";
        const ADD_USER: &str =
            "INSERT INTO router_conversation_users VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        const PUT: &str = "INSERT INTO router_exchanges VALUES ($1, $2, $3, $4, $5) \
            ON CONFLICT (owner, id, position) DO UPDATE SET turns = $4, record = $5";
        const DELETE: &str = "DELETE FROM router_exchanges \
            WHERE owner = $1 AND id = $2 AND position BETWEEN $3 AND $4";
        const SIZES: &str = "SELECT position, turns, octet_length(record) FROM router_exchanges \
            WHERE owner = $1 AND id = $2 ORDER BY position DESC";
        const UPDATE: &str = "UPDATE router_conversations \
            SET expires_at = $3, record = $4, bytes = $5, chat = $6, instructions = $7, saved_at = $8 \
            WHERE owner = $1 AND id = $2";
        let (owner, id, user) = (&write.owner, &write.id, &write.origin.user);
        let access = match write.is_provisional {
            true => Access::UnsyncedSave,
            false => Access::Save,
        };
        transaction!(self, access, ROW_TIMEOUT, |db| {
            if !user.is_empty() {
                read_erasures!(self, db);
            }
            if self.is_erased(&write.origin) {
                return Ok(None);
            }
            let lock = if write.generation.is_none() {
                let now = now_millis();
                db.change(DELETE_EXPIRED, &[owner, id, &now]).await?;
                CREATE_OR_LOCK
            } else {
                LOCK
            };
            let generation = write.generation.unwrap_or_else(|| fastrand::i64(..));
            let mut locked = db.rows(lock, &[owner, id, &generation]).await?;
            let Some((generation, old_bytes, record)): Option<(i64, i64, String)> = locked.pop()
            else {
                return Ok(None);
            };
            let running = &write.running;
            if db.change(DELETE, &[owner, id, running, running]).await? == 0 && write.is_announced {
                return Ok(None);
            }
            let record = update(record)?;
            if !user.is_empty() {
                db.change(ADD_USER, &[owner, id, user]).await?;
            }
            for row in &write.exchanges {
                let params: Params = &[owner, id, &row.position, &row.turns, &row.record];
                db.change(PUT, params).await?;
            }
            for position in &write.deleted {
                db.change(DELETE, &[owner, id, position, position]).await?;
            }
            let (first, bytes) = write.kept(&db.rows(SIZES, &[owner, id]).await?);
            if let Some(last) = first.checked_sub(1) {
                db.change(DELETE, &[owner, id, &i64::MIN, &last]).await?;
            }
            let bytes = bytes + record.len() as i64;
            let save = sqlx::query(UPDATE).bind(owner).bind(id);
            let save = save.bind(write.expires_at).bind(record).bind(bytes);
            let save = save.bind(&write.chat).bind(&write.instructions);
            save.bind(now_micros()).execute(db).await?;
            let overhead = ROW_OVERHEAD_BYTES * u64::from(old_bytes == 0);
            let growth = (bytes - old_bytes).max(0) as u64 + overhead;
            Some((generation, growth))
        })
    }

    /// Tests whether writes work again, by saving an expired conversation under an id that no
    /// request can have.
    pub(crate) async fn probe_writes(&self) -> Result<()> {
        const PROBE: &str = "INSERT INTO router_conversations (owner, id, expires_at, record) \
            VALUES ('', '', 0, $1) ON CONFLICT (owner, id) DO UPDATE SET record = $1, generation = $2";
        let params: Params = &[&" ".repeat(PROBE_BYTES), &now_millis()];
        self.save(PROBE, params).await.map(drop)
    }
}
