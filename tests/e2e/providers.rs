//! A model provider's queue: learned limits, fairness between chats, retries and quota.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use chatdock::{CallOptions, Context, Host, Processed, Request, Status};
use chatdock_testkit::{Chatdock, Response, Server, block_on, media, model, respond};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::describing::scripted;
use crate::pipeline::{Scene, caption, statuses};

/// A host whose picture describer is already compiled.
pub fn start_host(scene: &Scene, config: &str) -> Host {
    let host = scene.host(config);
    block_on(host.prepare(&host.plugin("image").unwrap())).unwrap();
    host
}

/// Processes a message of one picture for each seed.
pub async fn process_album(host: &Host, options: CallOptions, seeds: impl IntoIterator<Item = u8>) -> Processed {
    let pictures = seeds.into_iter().map(|seed| json!({"data": media::base64(&media::png(seed))}).into());
    host.process(Request::new("", pictures.collect()), &options).await
}

pub fn in_chat(chat: impl ToString) -> CallOptions {
    CallOptions::new(Context::new(Some(chat.to_string()), None))
}

#[track_caller]
pub fn assert_described(processed: &Processed) {
    assert!(processed.outcomes.iter().all(|outcome| outcome.status == Status::Described), "{processed:#?}");
}

pub async fn wait_for_requests(server: &Server, count: usize) {
    let timeout = Instant::now() + Duration::from_secs(100);
    while server.received().len() < count {
        assert!(Instant::now() < timeout, "only {} of {count} requests arrived", server.received().len());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

fn respond_with_error(status: u16, code: impl Into<Value>) -> Response {
    respond::json(status, json!({"error": {"message": "no", "code": code.into()}}))
}

/// A model that takes `limit` requests at once and answers `status` to more. Each answer takes a permit of `gate`.
fn start_limited_model(limit: usize, status: u16, gate: &Arc<Semaphore>) -> Server {
    let (slots, gate) = (Arc::new(Semaphore::new(limit)), Arc::clone(gate));
    Server::start(move |request| {
        let (slot, gate) = (Arc::clone(&slots).try_acquire_owned(), Arc::clone(&gate));
        async move {
            let Ok(_slot) = slot else { return respond_with_error(status, "1302") };
            gate.acquire().await.unwrap().forget();
            tokio::time::sleep(Duration::from_millis(200)).await;
            model::answer(&request)
        }
    })
}

#[test]
fn an_album_passes_a_provider_that_takes_two_requests_at_once() {
    [429, 503].into_iter().for_each(assert_album_passes);
}

fn assert_album_passes(status: u16) {
    let gate = Arc::new(Semaphore::new(0));
    let scene = Scene::with_model("", start_limited_model(2, status, &gate));
    let host = start_host(&scene, "");
    let open_gate = async {
        wait_for_requests(&scene.model, 3).await;
        // Without a learned limit, the retries of this time would each upload a picture again.
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert!(scene.model.received().len() <= 9);
        gate.add_permits(9);
    };
    assert_described(&block_on(async { tokio::join!(process_album(&host, in_chat("a"), 0..9), open_gate).0 }));
}

#[test]
fn one_chats_album_does_not_keep_another_chat_from_the_provider() {
    let gate = Arc::new(Semaphore::new(0));
    let scene = Scene::with_model("", start_limited_model(1, 429, &gate));
    let host = start_host(&scene, "");
    let second_chat = async {
        wait_for_requests(&scene.model, 2).await;
        tokio::time::sleep(Duration::from_secs(2)).await;
        // Enough for the whole album, but not for the album and then the single picture.
        gate.add_permits(20);
        process_album(&host, in_chat("b"), [99]).await
    };
    block_on(async {
        tokio::select! {
            album = process_album(&host, in_chat("a"), 0..20) => panic!("the album came first: {album:#?}"),
            single = second_chat => assert_described(&single),
        }
    });
}

#[test]
fn each_piece_of_a_long_recording_has_its_own_retries() {
    let request_count = AtomicUsize::new(0);
    let speech = Server::answering(move |_| match request_count.fetch_add(1, Ordering::SeqCst) % 6 {
        5 => respond_with_error(503, Value::Null),
        _ => respond::json(200, json!({"text": "word"})),
    });
    let chatdock = Chatdock::new(&format!("services.{}", model::config("speech", &speech)));
    chatdock.write("long.wav", media::wav_of_seconds(1, 15 * 60));

    let word_count = chatdock.run(&["run", "audio", "long.wav"]).ok().matches("word").count();
    let request_count = speech.received().len();
    assert!(word_count >= 30 && word_count == request_count - request_count / 6, "{word_count} of {request_count}");
}

#[test]
fn a_provider_that_is_out_of_quota_is_suspended_and_the_next_one_answers() {
    for (status, code) in [(402, Value::Null), (429, "insufficient_quota".into()), (400, "Arrearage".into())] {
        let (scene, unpaid) = (Scene::new(""), Server::answering(move |_| respond_with_error(status, code.clone())));
        let config = format!("services.vision = [{}, {}]", model::provider(&unpaid), model::provider(&scene.model));
        let host = Host::new(chatdock::Config::parse(&config).unwrap().with_home(scene.chatdock.home())).unwrap();
        assert_described(&block_on(process_album(&host, in_chat("a"), [0])));
        assert_described(&block_on(process_album(&host, in_chat("b"), 1..10)));
        assert_eq!((unpaid.received().len(), scene.model.received().len()), (1, 10), "{status}");
    }
}

#[test]
fn the_only_provider_is_probed_again_after_a_429_for_lack_of_quota() {
    let scene =
        Scene::with_model("", scripted(vec![respond_with_error(429, "insufficient_quota"), model::says("一只猫")]));
    assert_eq!(statuses(&scene.process(json!([scene.picture(1)]))), ["described"]);
}

#[test]
fn an_error_code_inside_a_success_is_retried_like_that_status() {
    let stream = "data: {\"choices\":[{\"delta\":{\"content\":\"A\"}}]}\n\ndata: {\"error\":{\"code\":502}}\n\n";
    let answers = vec![
        respond_with_error(200, 429),
        respond::bytes(200, "text/event-stream", stream),
        respond::broken_off("{\"choices\""),
        model::says("一只猫"),
        respond_with_error(200, 400),
    ];
    let scene = Scene::with_model("", scripted(answers));
    assert_eq!(scene.process(json!([scene.picture(1)]))["content"], "[图片1描述]: 一只猫\n\n用户消息: 看看");
    assert_eq!(statuses(&scene.process(json!([scene.picture(2)]))), ["failed failed"]);
    assert_eq!(scene.model.received().len(), 5);
}

#[test]
fn a_pause_past_the_deadline_fails_at_once_and_spares_the_provider() {
    let limited = Server::answering(|_| respond::with_header(respond_with_error(429, "x"), "retry-after", "250"));
    let scene = Scene::with_model("", limited);
    let host = start_host(&scene, "");
    for (seed, expected) in [(1, "HTTP 429"), (2, "is rate-limited")] {
        let error = block_on(process_album(&host, in_chat("a"), [seed])).outcomes.remove(0).error.unwrap();
        assert!(error.message().contains(expected), "{error}");
    }
    assert_eq!(scene.model.received().len(), 1);
}

#[test]
fn a_gzipped_reply_is_read() {
    let reply = json!({"choices": [{"finish_reason": "stop", "message": {"content": "一只猫"}}]}).to_string();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, reply.as_bytes()).unwrap();
    let gzipped = respond::bytes(200, "application/json", encoder.finish().unwrap());
    let scene = Scene::with_model("", scripted(vec![respond::with_header(gzipped, "content-encoding", "gzip")]));
    assert_eq!(scene.process(json!([scene.picture(1)]))["content"], "[图片1描述]: 一只猫\n\n用户消息: 看看");
}

#[test]
fn a_request_outlives_the_timeout_of_an_earlier_one_for_the_same_picture() {
    let request_count = AtomicUsize::new(0);
    let model = Server::start(move |request| {
        let is_first = request_count.fetch_add(1, Ordering::SeqCst) == 0;
        async move { if is_first { std::future::pending().await } else { model::answer(&request) } }
    });
    let scene = Scene::with_model("", model);
    let host = start_host(&scene, "");
    let (first, second) = block_on(async {
        let first = process_album(&host, in_chat("a").deadline(Instant::now() + Duration::from_secs(5)), [1]);
        let second = async {
            wait_for_requests(&scene.model, 1).await;
            process_album(&host, in_chat("b"), [1]).await
        };
        tokio::join!(first, second)
    });
    assert_eq!(first.outcomes[0].status, Status::Failed);
    assert_eq!(second.content, format!("[图片1描述]: {}", caption(1)));
}

#[test]
fn a_broken_setting_or_missing_ca_roots_fail_and_are_not_skipped() {
    let scene = Scene::new("plugins.image.length = -1");
    assert_eq!(statuses(&scene.process(json!([scene.picture(1)]))), ["failed not-configured"]);

    let model = Server::start_tls(|request| async move { model::answer(&request) });
    let mut scene = Scene::with_model("", model);
    let no_roots = scene.chatdock.write("roots/empty.pem", "");
    let variables = [("SSL_CERT_FILE", no_roots.as_path()), ("SSL_CERT_DIR", no_roots.parent().unwrap())];
    scene.chatdock = scene.chatdock.env(variables.map(|(name, path)| (name, path.display())));
    assert_eq!(statuses(&scene.process(json!([scene.picture(1)]))), ["failed not-configured"]);
}
