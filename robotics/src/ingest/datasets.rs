//! The folder layouts of the EuRoC and TUM RGB-D data sets: a text table for each sensor, and
//! images beside it. Each line becomes a ROS 1 message, and from there on it is a log like any other.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use lance_group::{Access, Error, Result, ResultExt};
use lance_group_import::text::{Delimiter, Fields, Record, Records};
use lance_group_import::{File, ImportOptions};

use super::find::{self, Layout};
use crate::container::{Channel, Message, Sink};
use crate::decode::Schema;
use crate::limits;

/// The tables of a TUM RGB-D folder, with their columns after the time.
const TUM_TABLES: [(&str, &str); 4] = [
    ("rgb", "filename"),
    ("depth", "filename"),
    ("accelerometer", "ax ay az"),
    ("groundtruth", "tx ty tz qx qy qz qw"),
];

/// The data set that `folder` is, if any.
pub(super) fn layout(folder: &Path) -> Option<Layout> {
    if ["rgb.txt", "depth.txt"].iter().all(|name| folder.join(name).is_file()) {
        return Some(Layout::TumRgbd);
    }
    let roots = [folder.join("mav0"), folder.to_path_buf()];
    roots.into_iter().find(|root| root.join("cam0/data.csv").is_file()).map(Layout::Euroc)
}

/// One sensor's table.
pub(super) struct Table {
    topic: String,
    path: PathBuf,
    /// Where file names start from, and the folder that is missing if the images were left out.
    images: (PathBuf, PathBuf),
    /// `None` in EuRoC, which names them in the first line and counts time in nanoseconds.
    columns: Option<&'static str>,
}

pub(super) fn tum_tables(folder: &Path) -> Vec<Table> {
    let table = |(name, columns): (&str, &'static str)| Table {
        topic: name.to_string(),
        path: folder.join(format!("{name}.txt")),
        images: (folder.to_path_buf(), folder.join(name)),
        columns: Some(columns),
    };
    TUM_TABLES.into_iter().map(table).filter(|table| table.path.exists()).collect()
}

pub(super) fn euroc_tables(root: &Path) -> Result<Vec<Table>> {
    let table = |topic: String| {
        let (path, images) = (root.join(&topic).join("data.csv"), root.join(&topic).join("data"));
        Table { topic, path, images: (images.clone(), images), columns: None }
    };
    Ok(find::names_in(root)?.into_iter().map(table).filter(|it| it.path.exists()).collect())
}

impl Table {
    /// Hands the table to `sink`, and gives a note if its images are not there.
    pub fn read(&self, access: &Access, sink: &mut dyn Sink) -> Result<Option<String>> {
        let name = self.path.to_string_lossy();
        access.check(&name)?;
        let delimiter = self.columns.map_or(Delimiter::Text(",".into()), |_| Delimiter::Blanks);
        let file = File::new(&name, self.path.clone())?;
        let mut records = Records::open(&file, &delimiter, &ImportOptions::default())?;
        let mut fields = Fields::default();
        let columns: Vec<String> = match self.columns {
            Some(columns) => columns.split(' ').map(String::from).collect(),
            None => {
                let is_there = records.advance()?.is_some();
                fields.split(&records.raw(), &delimiter);
                if !is_there || fields.get(0).starts_with(char::is_numeric) {
                    let remedy = "start it with a line such as '#timestamp [ns],filename'";
                    return Err(self.error(records.place.number, "is not a header", remedy));
                }
                fields.iter().take(fields.filled()).skip(1).map(column_name).collect()
            }
        };
        let is_camera = columns.iter().any(|name| name == "filename");
        let has_images = is_camera && self.images.1.is_dir();
        let channel = sink.channel(self.channel(&columns, is_camera, has_images))?;

        let mut data = Vec::new();
        while let Some(record) = records.advance()? {
            if record == Record::Comment {
                continue;
            }
            fields.split(records.row()?, &delimiter);
            if !fields.is_blank(&delimiter) {
                let number = records.place.number;
                let (log_time, file) = self.encode(&fields, number, &columns, &mut data)?;
                if let Some(file) = file.filter(|_| has_images) {
                    self.add_image(file, number, access, &mut data)?;
                }
                sink.message(channel, Message { log_time, publish_time: None, data: &data })?;
            }
        }
        let note = || format!("the images of '{}' are not there, only their names", self.topic);
        Ok((is_camera && !has_images).then(note))
    }

    fn channel(&self, columns: &[String], is_camera: bool, has_images: bool) -> Channel {
        let line = |name: &String| match name.as_str() {
            "filename" => "string filename\n".to_string(),
            _ => format!("float64 {name}\n"),
        };
        let image = has_images.then(|| "uint8[] data\n".to_string());
        let definition: String = columns.iter().map(line).chain(image).collect();
        let package = if self.columns.is_some() { "tum_rgbd" } else { "euroc" };
        let name = format!("{package}/{}", if is_camera { "Image" } else { "Sample" });
        let schema = Schema { name, encoding: "ros1msg".into(), data: definition.into() };
        let (topic, encoding) = (self.topic.clone(), "ros1".into());
        Channel { topic, encoding, schema: Arc::new(schema), latched: false }
    }

    /// Puts the values of a line into `data`, and gives its time and its file name.
    fn encode<'a>(
        &self,
        fields: &'a Fields,
        number: u64,
        columns: &[String],
        data: &mut Vec<u8>,
    ) -> Result<(i64, Option<&'a str>)> {
        let refused = |problem: String| self.error(number, &problem, "correct or remove the line");
        let (count, expected) = (fields.count(), columns.len() + 1);
        if !(fields.filled()..=count).contains(&expected) {
            return Err(refused(format!("has {count} fields, not {expected}")));
        }
        let time = nanoseconds(fields.get(0), if self.columns.is_some() { 9 } else { 0 });
        let time = time.ok_or_else(|| refused(format!("has the time '{}'", fields.get(0))))?;
        let mut file = None;
        data.clear();
        for (name, field) in columns.iter().zip(fields.iter().skip(1)) {
            if name == "filename" {
                data.extend((field.len() as u32).to_le_bytes().iter().chain(field.as_bytes()));
                file = Some(field);
            } else {
                let value = field.parse::<f64>();
                data.extend(
                    value.map_err(|_| refused(format!("has '{field}' for {name}")))?.to_le_bytes(),
                );
            }
        }
        Ok((time, file))
    }

    fn add_image(
        &self,
        file: &str,
        number: u64,
        access: &Access,
        data: &mut Vec<u8>,
    ) -> Result<()> {
        if !Path::new(file)
            .components()
            .all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
        {
            return Err(self.error(number, "names a file outside its folder", "correct the line"));
        }
        let image = find::open(&self.images.0.join(file), access);
        let image = image.context(|| format!("line {number} of '{}'", self.path.display()))?;
        let size = image.metadata()?.len();
        if size > limits::RECORD_BYTES {
            let problem = format!("names a file over the limit of {} bytes", limits::RECORD_BYTES);
            return Err(self.error(number, &problem, "remove the line"));
        }
        data.extend((size as u32).to_le_bytes());
        image.take(size).read_to_end(data)?;
        Ok(())
    }

    fn error(&self, line: u64, problem: &str, remedy: &str) -> Error {
        Error::invalid(format!("line {line} of '{}'", self.path.display()), problem, remedy)
    }
}

/// `w_RS_S_x [rad s^-1]` without its unit.
fn column_name(title: &str) -> String {
    let name = title.split('[').next().unwrap_or_default().trim();
    let name = name.replace(|c: char| !c.is_alphanumeric(), "_");
    if name.is_empty() { "column".into() } else { name }
}

/// A decimal number in units of its `decimals`-th place, if it has no more places than that.
fn nanoseconds(text: &str, decimals: usize) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    (fraction.len() <= decimals).then(|| format!("{whole}{fraction:0<decimals$}").parse().ok())?
}
