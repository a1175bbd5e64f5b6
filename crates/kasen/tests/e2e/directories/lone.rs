//! A lone node whose log directories go missing, move or are added between runs.

use tempfile::TempDir;

use super::*;

/// A stopped node with a record in each partition of `orders`: 0 in the directory `a`, and 1 in `b`.
struct Disks {
    node: Node,
    home: TempDir,
}

impl Disks {
    fn new() -> Disks {
        let home = TempDir::new().unwrap();
        let mut node = Node::with(&[("log.dirs", &format!("{0}/a,{0}/b", home.path().display()))]);
        let mut connection = node.connect();
        connection.create_topic("orders", 2, &[]);
        for partition in 0..2 {
            connection.produce("orders", partition, batch(&["precious"]));
        }
        node.stop();
        Disks { node, home }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn list(&mut self, names: &[&str]) {
        let paths: Vec<_> = names.iter().map(|name| self.text(name)).collect();
        self.node.set("log.dirs", &paths.join(","));
    }

    /// Expects the start to fail for want of a directory, and returns the id that the error gives it.
    #[track_caller]
    fn misses(&mut self, name: &str) -> String {
        let line = self.node.restart_fails();
        assert_mentions(&line, &[&self.text(name), "mount it", "log.dirs.abandoned"]);
        line.split([' ', ')']).find(|word| word.parse::<Uuid>().is_ok()).expect("an id").to_owned()
    }

    /// Starts the node, and counts each partition's records.
    fn records(&mut self) -> [usize; 2] {
        self.node.restart();
        let counts = [0, 1].map(|partition| self.node.connect().fetch_all("orders", partition).len());
        self.node.stop();
        counts
    }
}

#[test]
fn a_missing_directory_stops_the_start_until_it_is_back() {
    let mut disks = Disks::new();
    disks.rename("b", "unmounted");
    let id = disks.misses("b");
    fs::create_dir(disks.path("b")).expect("the refused start made no directory");
    assert_eq!(disks.misses("b"), id);
    fs::remove_dir(disks.path("b")).expect("the refused start left the mount point empty");

    disks.rename("unmounted", "b");
    disks.list(&["a"]);
    assert_eq!(disks.misses("b"), id);
    disks.list(&["a", "b"]);
    assert_eq!(disks.records(), [1, 1]);
}

#[test]
fn the_directory_with_the_metadata_cannot_go_missing_either() {
    let mut disks = Disks::new();
    disks.rename("a", "unmounted");
    assert_mentions(&disks.node.restart_fails(), &[&disks.text("a"), "restore"]);
    assert!(!disks.path("a").exists());

    disks.rename("unmounted", "a");
    disks.node.set("metadata.log.dir", &disks.text("a"));
    disks.list(&["b"]);
    disks.misses("a");
    disks.list(&["b", "a"]);
    assert_eq!(disks.records(), [1, 1]);
}

#[test]
fn a_directory_can_move_or_be_added_and_is_then_missed_under_its_new_path() {
    let mut disks = Disks::new();
    disks.rename("b", "moved");
    disks.list(&["a", "added", "moved"]);
    assert_eq!(disks.records(), [1, 1]);
    disks.list(&["a", "added"]);
    disks.misses("moved");
    disks.list(&["a", "moved"]);
    disks.misses("added");
}

#[test]
fn a_directory_is_given_up_only_by_its_id() {
    let mut disks = Disks::new();
    disks.rename("b", "broken");
    disks.node.set("log.dirs.abandoned", &Uuid([7; 16]).to_string());
    let id = disks.misses("b");
    disks.node.set("log.dirs.abandoned", &id);
    assert_eq!(disks.records(), [1, 0]);
    assert_mentions(&disks.node.logs(), &["gave up a log directory"]);

    disks.list(&["a", "b", "broken"]);
    assert_mentions(&disks.node.restart_fails(), &[&disks.text("broken"), &id, "log.dirs.abandoned"]);
    disks.list(&["a", "b"]);
    disks.node.set("log.dirs.abandoned", "");
    assert_eq!(disks.records(), [1, 0]);
}
