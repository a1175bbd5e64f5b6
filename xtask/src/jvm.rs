//! The JDK, and jars from Maven Central.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace;

/// Flags for a JVM that will not live long enough to repay its optimising compiler.
pub const SHORT_LIVED: &[&str] = &["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx768m"];

/// Compiled into each of the programs in `interop/`.
const COMMON: &str = "interop/common";

/// For a folder of programs, the files of other folders that are compiled with it.
const BORROWED: &[(&str, &[&str])] = &[(
    "interop/mirror",
    &["interop/chaos/Clients.java", "interop/chaos/Copier.java", "interop/java/Message.java"],
)];

/// The Java programs that kasen-streams is compared with.
pub const STREAMS_PROGRAMS: &str = "interop/streams/java";

/// The one that streaming SQL is compared with.
pub const FLINK_SQL_PROGRAMS: &str = "interop/nexmark/java";

const COPY_DEPENDENCIES: &str = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies";

#[derive(Clone)]
pub struct Jdk {
    pub home: PathBuf,
    /// The feature release, such as 25.
    pub version: u32,
}

impl Jdk {
    /// The newest of `JAVA_HOME` and the JDKs in `/usr/lib/jvm`.
    pub fn newest() -> Result<Self> {
        let installed =
            fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten().map(|entry| entry.path());
        installed
            .chain(env::var_os("JAVA_HOME").map(PathBuf::from))
            .filter_map(Self::at)
            .max_by_key(|jdk| jdk.version)
            .filter(|jdk| jdk.version >= 17)
            .context("found no JDK 17 or later in /usr/lib/jvm; install one, or set JAVA_HOME")
    }

    fn at(home: PathBuf) -> Option<Self> {
        let release = fs::read_to_string(home.join("release")).ok()?;
        let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""))?;
        let version = version.split(['.', '-', '"']).next()?.parse().ok()?;
        home.join("bin/javac").exists().then_some(Self { home, version })
    }

    /// One of the JDK's programs, such as `java` or `javac`.
    pub fn command(&self, program: &str) -> Command {
        Command::new(self.home.join("bin").join(program))
    }
}

/// The jars that a `pom.xml` of the checkout depends on.
pub struct Jars {
    pub folder: PathBuf,
    jdk: Jdk,
}

impl Jars {
    /// Apache Kafka 4.4: the broker, its tools and the Java client.
    pub fn kafka() -> Result<Self> {
        Self::fetch("kafka-4.4")
    }

    /// Apache Kafka 2.8 and ZooKeeper.
    pub fn old_kafka() -> Result<Self> {
        Self::fetch("kafka-2.8")
    }

    /// Kafka Streams 4.4, with its test driver.
    pub fn streams() -> Result<Self> {
        Self::fetch("streams-4.4")
    }

    pub fn flink_sql() -> Result<Self> {
        Self::fetch("flink-sql-2.2")
    }

    /// Those of `interop/jars/NAME`.
    pub fn fetch(name: &str) -> Result<Self> {
        Self::of_pom_in("interop/jars", name)
    }

    pub fn of_example(name: &str) -> Result<Self> {
        Self::of_pom_in("examples", name)
    }

    fn of_pom_in(parent: &str, name: &str) -> Result<Self> {
        let jdk = Jdk::newest()?;
        let pom = workspace::root().join(parent).join(name).join("pom.xml");
        let folder = workspace::installed(&format!("jars/{name}"), std::slice::from_ref(&pom), |folder| {
            let mut maven = Command::new("mvn");
            maven.env("MAVEN_OPTS", SHORT_LIVED.join(" ")).args(["--batch-mode", "--quiet", "--file"]);
            maven.arg(&pom).arg(format!("-DoutputDirectory={}", folder.display())).arg(COPY_DEPENDENCIES);
            maven.run(INSTALL_TIMEOUT).map(drop)
        })?;
        Ok(Self { folder, jdk })
    }

    /// `java FLAGS MAIN_CLASS` with these jars, ready for the program's arguments.
    pub fn java(&self, flags: &[&str], main_class: &str) -> Command {
        let mut java = self.jdk.command("java");
        java.arg("--enable-native-access=ALL-UNNAMED").args(flags);
        java.arg("-cp").arg(self.folder.join("*")).arg(main_class);
        java
    }

    /// A short-lived program from these jars, which logs only warnings.
    pub fn tool(&self, main_class: &str) -> Command {
        self.quiet(SHORT_LIVED, &self.folder.join("*").to_string_lossy(), main_class)
    }

    /// Compiles every `.java` file in `sources`, a folder of the checkout, against these jars.
    pub fn compile(&self, sources: &str) -> Result<Classes<'_>> {
        let mut files = workspace::files(sources, "java")?;
        if sources.starts_with("interop/") && sources != COMMON {
            files.extend(workspace::files(COMMON, "java")?);
        }
        let borrowed = BORROWED.iter().filter(|(folder, _)| *folder == sources).flat_map(|(_, files)| *files);
        files.extend(borrowed.map(|file| workspace::root().join(file)));
        let jars = self.folder.file_name().context("the jars' folder has no name")?.to_string_lossy();
        let inputs = [&files[..], &[workspace::cache(&format!("jars/{jars}.stamp"))]].concat();
        let folder = workspace::installed(&format!("classes/{jars}/{sources}"), &inputs, |folder| {
            let mut javac = self.jdk.command("javac");
            javac.args(SHORT_LIVED.iter().map(|flag| format!("-J{flag}")));
            // `-path` is off because third-party jars name optional jars in their manifests.
            javac.args(["--release", "17", "-proc:none", "-Xlint:all,-path", "-Werror", "-d"]).arg(folder);
            javac.arg("-cp").arg(self.folder.join("*")).args(&files).run(INSTALL_TIMEOUT).map(drop)
        })?;
        Ok(Classes { jars: self, folder })
    }

    fn quiet(&self, flags: &[&str], class_path: &str, main_class: &str) -> Command {
        let mut java = self.jdk.command("java");
        java.args(flags).arg("--enable-native-access=ALL-UNNAMED");
        java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", class_path, main_class]);
        java
    }
}

/// Programs of our own, compiled.
pub struct Classes<'a> {
    jars: &'a Jars,
    folder: PathBuf,
}

impl Classes<'_> {
    /// A short-lived program, which logs only warnings.
    pub fn program(&self, main_class: &str) -> Command {
        self.program_on(self.jars, main_class)
    }

    /// The same, on other jars than it was compiled against.
    pub fn program_on(&self, jars: &Jars, main_class: &str) -> Command {
        self.launch(jars, SHORT_LIVED, main_class)
    }

    /// A program whose speed counts.
    pub fn program_with(&self, flags: &[&str], main_class: &str) -> Command {
        self.launch(self.jars, flags, main_class)
    }

    fn launch(&self, jars: &Jars, flags: &[&str], main_class: &str) -> Command {
        let entries: [&Path; 2] = [&jars.folder.join("*"), &self.folder];
        jars.quiet(flags, &entries.map(Path::to_string_lossy).join(":"), main_class)
    }
}
