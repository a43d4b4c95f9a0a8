//! Named volumes, for a container that does not run as root.

use datatask_core::definition::Volume;
use tempfile::TempDir;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn any_user_can_write_to_a_new_volume() {
    let (executor, image) = (executor().await, unique("named-user") + ":1");
    let instructions = "RUN echo app:x:1234:1234::/:/bin/sh >/etc/passwd; mkdir /empty /run; \
        mkdir /var; ln -s ../run /var/run\nUSER app";
    make_image(&image, instructions).await;
    for path in ["/data", "/empty", "/var/run/a b/é/"] {
        let name = unique("volume");
        let job = script(&format!("touch '{path}/file'")).image(&image);
        let record = run(&executor, job.volume(Volume::new(&name, path))).await;
        docker(&["volume", "rm", &name]).await;
        assert!(record.outcome().is_success(), "{path}: {record:#?}");
    }
    docker(&["rmi", &image]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_volume_that_someone_has_set_up_keeps_its_permissions() {
    let (executor, image) = (executor().await, unique("nobody") + ":1");
    make_image(&image, "RUN mkdir /own; chown 1234 /own\nUSER 1234").await;
    let permissions = async |name: &str, path: &str| {
        let job = script(&format!("stat -c '%u %a' {path}")).image(&image);
        let record = run(&executor, job.volume(Volume::new(name, path))).await;
        docker(&["volume", "rm", name]).await;
        record.stdout().concat()
    };
    assert_eq!(permissions(&unique("volume"), "/own").await, "1234 755");

    for (as_root, expected) in [("touch /data/file", "0 755"), ("chmod 750 /data", "0 750")] {
        let name = unique("volume");
        let job = script(as_root).volume(Volume::new(&name, "/data"));
        run(&executor, job).await;
        assert_eq!(permissions(&name, "/data").await, expected);
    }

    let (folder, name) = (TempDir::new().unwrap(), unique("volume"));
    let shared = folder.path().join("shared");
    output_of(
        tokio::process::Command::new("mkdir")
            .arg("-m755")
            .arg(&shared),
    )
    .await;
    let device = format!("-odevice={}", shared.display());
    docker(&[
        "volume",
        "create",
        "-otype=none",
        "-oo=bind",
        &device,
        &name,
    ])
    .await;
    assert_eq!(permissions(&name, "/data").await, "0 755");
    docker(&["rmi", &image]).await;
}
