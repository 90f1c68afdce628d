//! One SeaweedFS on loopback for all tests, which checks every signature. Each test makes a bucket of its own.
//! The first write waits 15 s, since the server makes no volume sooner after its start.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::store::cluster::eventually;

pub const ACCESS_KEY: &str = "GRIDKEY";
pub const SECRET_KEY: &str = "hush/Kq7+never-shown";

/// The shell ends the server and removes its files when its input closes, which is when the tests' process ends.
const SCRIPT: &str = r#"
    folder=$PWD; weed -logtostderr server "$@" >log 2>&1 & server=$!
    read -r _; kill -9 $server; wait $server; rm -rf "$folder" $SOCKETS
"#;

static SERVER: LazyLock<Server> = LazyLock::new(Server::start);

struct Server {
    address: String,
    runtime: Runtime,
    _shell: Child,
}

/// A bucket, reached with none of Wasmill's code.
pub struct Bucket {
    pub name: String,
    store: AmazonS3,
}

impl Server {
    fn start() -> Server {
        assert!(Command::new("weed").arg("version").output().is_ok(), "`make test` puts SeaweedFS on the PATH");
        let folder = tempfile::tempdir().unwrap().keep();
        let keys = [json!({ "accessKey": ACCESS_KEY, "secretKey": SECRET_KEY })];
        let identities = json!({ "identities": [{ "name": "grid", "credentials": keys, "actions": ["Admin"] }] });
        std::fs::write(folder.join("s3.json"), identities.to_string()).unwrap();
        let held = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = held.map(|listener| listener.local_addr().unwrap().port());
        let (mut shell, mut sockets) = (Command::new("sh"), Vec::new());
        shell.args(["-c", SCRIPT, "sh", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"]);
        shell.args(["-master.peers=none", "-master.telemetry=false", "-volume.max=1000", "-volume.minFreeSpace=0"]);
        shell.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
        shell.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        for (part, ports) in ["s3", "master", "volume", "filer"].into_iter().zip(ports.chunks(2)) {
            shell.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
            sockets.push(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", ports[1]));
        }
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("SOCKETS", sockets.join(" "));
        let _shell =
            shell.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Server { address: format!("127.0.0.1:{}", ports[0]), runtime: Runtime::new().unwrap(), _shell: _shell.unwrap() }
    }
}

pub fn address() -> &'static str {
    &SERVER.address
}

impl Bucket {
    pub fn new() -> Bucket {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("bucket-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        // To name a proxy and exempt loopback from it is how the library is kept from any in the environment.
        let store = AmazonS3Builder::new()
            .with_client_options(
                ClientOptions::new().with_proxy_url(format!("http://{}", address())).with_proxy_excludes("127.0.0.1"),
            )
            .with_allow_http(true)
            .with_endpoint(format!("http://{}", address()))
            .with_bucket_name(&name)
            .with_access_key_id(ACCESS_KEY)
            .with_secret_access_key(SECRET_KEY);
        let bucket = Bucket { name, store: store.build().unwrap() };
        eventually("SeaweedFS makes a bucket", || bucket.ask("PUT", "").is_some());
        bucket
    }

    /// Fills in `s3:`, as in `-i s3:logs`.
    pub fn words(&self, words: &str) -> String {
        words.replace("s3:", &format!("s3://{}/", self.name))
    }

    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) {
        self.put_all([(key.to_owned(), content.as_ref().to_vec())]);
    }

    pub fn put_all(&self, objects: impl IntoIterator<Item = (String, Vec<u8>)>) {
        let put =
            async |(key, content): (String, Vec<u8>)| self.store.put(&Path::parse(key).unwrap(), content.into()).await;
        SERVER.runtime.block_on(stream::iter(objects).map(put).buffer_unordered(8).try_collect::<Vec<_>>()).unwrap();
    }

    /// As a console makes an empty folder.
    pub fn mark_folder(&self, key: &str) {
        self.ask("PUT", &format!("/{key}/")).unwrap();
    }

    pub fn remove(&self, key: &str) {
        SERVER.runtime.block_on(self.store.delete(&Path::parse(key).unwrap())).unwrap();
    }

    /// The keys beneath a prefix, without it. The prefix's own marker is left out.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let listing = self.store.list(Some(&Path::parse(prefix).unwrap())).map_ok(|it| it.location.to_string());
        let mut keys: Vec<String> = SERVER.runtime.block_on(listing.try_collect()).unwrap();
        keys.sort();
        keys.iter().filter_map(|key| Some(key.get(prefix.len() + 1..)?.into())).collect()
    }

    /// Those with their content.
    pub fn tree(&self, prefix: &str) -> BTreeMap<String, Vec<u8>> {
        let get =
            async |key: &str| self.store.get(&Path::parse(format!("{prefix}/{key}")).unwrap()).await?.bytes().await;
        self.keys(prefix)
            .into_iter()
            .map(|key| (key.clone(), SERVER.runtime.block_on(get(&key)).unwrap().into()))
            .collect()
    }

    /// Whether any upload in pieces has been neither completed nor aborted.
    pub fn has_uploads(&self) -> bool {
        self.ask("GET", "?uploads=").unwrap().contains("<UploadId>")
    }

    fn ask(&self, method: &str, rest: &str) -> Option<String> {
        let (url, user) = (format!("http://{}/{}{rest}", address(), self.name), format!("{ACCESS_KEY}:{SECRET_KEY}"));
        let signed =
            ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", &user, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"];
        let mut curl = Command::new("curl");
        let output =
            curl.args(["--silent", "--fail", "--noproxy", "*", "-X", method, &url]).args(signed).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }
}
