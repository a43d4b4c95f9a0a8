//! Building `code/`, and pushing it.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::{fs, os};

use datatask_core::Manifest;
use datatask_docker::{Build, BuildError, BuildProgress, DockerBuilder};
use tempfile::TempDir;

use crate::support::*;

async fn builder() -> DockerBuilder {
    socket();
    DockerBuilder::connect().await.unwrap()
}

fn task(image: &str, instructions: &str) -> (TempDir, Build) {
    let folder = TempDir::new().unwrap();
    let dockerfile = format!("FROM {BUSYBOX}\n{instructions}\n");
    write_files(folder.path(), &[("code/Dockerfile", &dockerfile)]);
    let manifest = Manifest::builder("task").image_destination(image);
    let build = Build::new(&manifest.build().unwrap(), folder.path());
    (folder, build)
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn code_is_built_pushed_to_the_private_registry_and_run() {
    let image = unique(&format!("{PRIVATE_REGISTRY}/built")) + ":1";
    let (folder, build) = task(
        &image,
        "ARG WHO\nCOPY . /code\nRUN echo built for $WHO | tee /who",
    );
    write_files(folder.path(), &[("code/main.sh", "#!/bin/sh\ncat /who")]);
    let program = folder.path().join("code/main.sh");
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    let who = unique("test");
    let build = build.build_arg("WHO", &who);

    let anonymous = builder().await.docker_config(folder.path());
    let mut news = Vec::new();
    let refused = anonymous
        .build(&build, |progress| news.push(progress))
        .await
        .unwrap_err();
    assert!(matches!(refused, BuildError::Push { .. }), "{refused}");
    assert_mentions(&refused.to_string(), "docker login localhost:5001");
    assert!(
        news.contains(&BuildProgress::Step("Step 3/4 : COPY . /code".into())),
        "{news:#?}"
    );
    assert!(
        news.contains(&BuildProgress::Output(format!("built for {who}"))),
        "{news:#?}"
    );

    let login = login(PRIVATE_REGISTRY, "secret");
    let builder = anonymous.docker_config(login.path());
    let built = builder
        .build(&build, |progress| news.push(progress))
        .await
        .unwrap();
    assert!(
        news.iter()
            .any(|n| matches!(n, BuildProgress::Transfer { .. })),
        "{news:#?}"
    );
    assert_eq!((&built.image, built.pushed), (&image, true));
    assert_eq!(inspect(&image).await["Id"], built.id);
    docker(&["rmi", &image]).await;

    let job = Manifest::builder("task")
        .image_destination(&image)
        .cmd(["/code/main.sh"]);
    let record = run(&executor().await.docker_config(login.path()), job).await;
    assert_eq!(record.stdout(), [format!("built for {who}")]);
    docker(&["rmi", &image]).await;
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_failed_build_shows_the_failing_instruction_and_its_output() {
    let image = unique("localhost:5000/failing");
    let failing = "RUN seq 500; sleep 1; printf 'no such table' >&2; exit 3";
    let (_folder, build) = task(&image, &format!("RUN echo earlier\n{failing}\nRUN true"));
    let error = builder().await.build(&build, drop).await.unwrap_err();
    let BuildError::Failed {
        instruction,
        output,
        ..
    } = &error
    else {
        panic!("{error}")
    };
    assert_eq!(instruction, &Some(format!("Step 3/4 : {failing}")));
    assert_eq!(
        (output.len(), &*output[0], &*output[99]),
        (100, "402", "no such table"),
        "{error}"
    );
    for words in [failing, "code: 3", "\n  no such table"] {
        assert_mentions(&error.to_string(), words);
    }
    assert_eq!(docker(&["images", "-q", &image]).await, "");

    let (_folder, build) = task(&image, "RUNN true");
    let error = builder().await.build(&build, drop).await.unwrap_err();
    assert_mentions(&error.to_string(), "line 2: unknown instruction: RUNN");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn the_context_holds_the_same_files_as_with_dockers_own_client() {
    let (ours, theirs) = (unique("ours") + ":1", unique("theirs") + ":1");
    let (folder, build) = task(&ours, "COPY . /code");
    let code = folder.path().join("code");
    let long = format!("{}/{}.py", "deep".repeat(30), "é".repeat(60));
    let names = [
        ".env",
        "a.md",
        "README.md",
        "docs/b.md",
        "data/raw/x.csv",
        "data/keep.csv",
        "src/main.py",
        "src/cache/x.pyc",
        "temp1",
        "temp12",
        "with space",
        "#hash",
        &long,
    ];
    write_files(&code, &names.map(|name| (name, name)));
    write_files(folder.path(), &[("outside", "not in the context")]);
    fs::create_dir(code.join("empty")).unwrap();
    symlink("../outside", code.join("link")).unwrap();
    drop(os::unix::net::UnixListener::bind(code.join("socket")).unwrap());

    let (builder, build) = (builder().await, build.push(false));
    let listing = "cd /code; find . -exec stat -c '%N %A %u' {} + | sort; find . -type f | sort | xargs -I{} cat {}";
    for (patterns, absent) in [
        (
            "\u{feff}.env\r\n#hash\r\n*.md\r\n!README.md\r\n/data/\r\n!data/keep.csv\r\n**/*.pyc\r\n temp? \r\n",
            "x.csv",
        ),
        ("*\n!src\nsrc/cache\n!./docs/[a-c].md", "Dockerfile"),
    ] {
        write_files(&code, &[(".dockerignore", patterns)]);
        builder.build(&build, drop).await.unwrap();
        docker(&[
            "build",
            "-q",
            "--no-cache",
            "-t",
            &theirs,
            code.to_str().unwrap(),
        ])
        .await;
        let files = docker(&["run", "--rm", &ours, "sh", "-c", listing]).await;
        assert_eq!(
            files,
            docker(&["run", "--rm", &theirs, "sh", "-c", listing]).await
        );
        assert!(
            files.contains("main.py") && !files.contains(absent),
            "{files}"
        );
        docker(&["rmi", &ours, &theirs]).await;
    }
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_task_that_cannot_be_built_says_what_to_mend() {
    let builder = builder().await;
    let (folder, build) = task("localhost:5000/unbuilt:1", "");
    let failure = async |build: &Build| builder.build(build, drop).await.unwrap_err().to_string();
    let untagged = Build::new(&script("").build().unwrap(), folder.path());
    assert_mentions(&failure(&untagged).await, "image-destination: set it");
    write_files(folder.path(), &[("code/.dockerignore", "a\n[b")]);
    assert_mentions(&failure(&build).await, ".dockerignore: line 2");
    fs::remove_dir_all(folder.path().join("code")).unwrap();
    assert!(!build.has_code().await);
    assert_mentions(&failure(&build).await, "code/Dockerfile does not exist");
}

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_dockerfile_that_needs_buildkit_is_told_so() {
    let (builder, image) = (builder().await, unique("buildkit") + ":1");
    let platform = format!("FROM --platform=$BUILDPLATFORM {BUSYBOX}");
    for (instructions, feature) in [
        (&*platform, "the automatic value of `BUILDPLATFORM`"),
        ("RUN --mount=type=cache,target=/c true", "`RUN --mount`"),
        ("COPY --chmod=755 Dockerfile /", "`COPY --chmod`"),
        ("RUN <<END\ntouch /made\nEND", "a here-document"),
    ] {
        let (_folder, build) = task(&image, instructions);
        let error = builder.build(&build.push(false), drop).await.unwrap_err();
        let words = format!("line 2 of the Dockerfile uses {feature}, which needs BuildKit");
        assert_mentions(&error.to_string(), &words);
    }

    let (_folder, build) = task(&image, "ARG TARGETARCH");
    let mut printed = String::new();
    let build = build.push(false);
    let built = builder.build(&build, |line| printed += &line.to_string());
    built.await.unwrap();
    docker(&["rmi", &image]).await;
    assert_mentions(&printed, "warning: line 2 of the Dockerfile");
}
