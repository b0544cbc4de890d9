//! What the values of a topic show about how it can be used.

use std::collections::{BTreeSet, HashSet};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::Fields;

use super::derive::{edges, joints};
use super::stream::{Batch, type_name};
use crate::container::Channel;
use crate::limits;

/// Types whose messages are packets of a video.
const PACKET_TYPES: [&str; 3] = ["CompressedVideo", "FFMPEGPacket", "theora_image_transport"];

/// What the `format` of a compressed image starts with if it is really a packet of a video.
const VIDEO_FORMATS: [&str; 6] = ["h264", "h265", "hevc", "av1", "vp8", "vp9"];

#[derive(Default)]
pub(super) struct Profile {
    /// The names in joint states, unless it is of another type or they are too many.
    pub joints: Option<BTreeSet<String>>,
    /// Whether its messages differ in the joints that they list, or in their order.
    pub has_mixed_joints: bool,
    /// The joints in its first message.
    pub first_joints: Option<ArrayRef>,
    /// The child frames in transforms, unless it is of another type or they are too many.
    pub frames: Option<HashSet<String>>,
    pub has_packets: bool,
    /// For each field, whether any message has a value in it. An empty list is none.
    filled: Vec<bool>,
    is_over_limit: bool,
}

impl Profile {
    pub fn new(channel: &Channel, fields: &Fields) -> Self {
        Self {
            joints: joints::is_joint_state(type_name(channel), fields).then(BTreeSet::new),
            frames: edges::is_tf(type_name(channel), fields).then(HashSet::new),
            has_packets: PACKET_TYPES.iter().any(|it| channel.schema.name.contains(it)),
            filled: vec![false; fields.len()],
            ..Self::default()
        }
    }

    pub fn add(&mut self, batch: &Batch, fields: &Fields) {
        for (filled, column) in self.filled.iter_mut().zip(&batch.columns) {
            let has_items = column.as_list_opt::<i32>().is_none_or(|it| !it.values().is_empty());
            *filled |= has_items && column.null_count() < column.len();
        }
        let names = batch.column(fields, "name").and_then(|it| it.as_list_opt::<i32>());
        if let (Some(joints), Some(names)) = (&mut self.joints, names) {
            for names in names.iter().flatten() {
                let is_first = self.first_joints.is_none();
                let differs = **self.first_joints.get_or_insert_with(|| names.clone()) != *names;
                self.has_mixed_joints |= differs;
                if differs || is_first {
                    joints.extend(joints::names(&names).map(String::from));
                }
            }
        }
        if let Some(frames) = &mut self.frames
            && let Some(edges) = edges::Edges::of(batch, fields)
        {
            for frame in (0..edges.count()).map(|edge| edges.child(edge)) {
                if !frames.contains(frame) {
                    frames.insert(frame.into());
                }
            }
        }
        let formats = batch.column(fields, "format").and_then(|it| it.as_string_opt::<i32>());
        if let Some(format) = formats.filter(|it| !it.is_empty()).map(|it| it.value(0)) {
            let format = format.to_ascii_lowercase().replace('.', "");
            self.has_packets |= VIDEO_FORMATS.iter().any(|it| format.starts_with(it));
        }
        let is_over =
            |count: usize, bytes: usize| count > limits::NAMES || bytes > limits::NAME_BYTES;
        let joints = self.joints.take_if(|it| is_over(it.len(), it.iter().map(String::len).sum()));
        let frames = self.frames.take_if(|it| is_over(it.len(), it.iter().map(String::len).sum()));
        self.is_over_limit |= joints.is_some() || frames.is_some();
    }

    pub fn has_values(&self, fields: &Fields, name: &str) -> bool {
        fields.find(name).is_some_and(|(at, _)| self.filled[at])
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let packets = "its messages are packets of a video, most of which cannot be decoded alone; \
            decode them in order from a key frame";
        let (count, bytes) = (limits::NAMES, limits::NAME_BYTES);
        let limit = format!(
            "its joints or frames are over the limit of {count}, or of {bytes} bytes of names, so \
             no member is derived from it"
        );
        [self.has_packets.then(|| packets.into()), self.is_over_limit.then_some(limit)]
            .into_iter()
            .flatten()
    }
}
