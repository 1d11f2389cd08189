//! The describers' dealings with model servers, and the cache of what they said.

use std::sync::Mutex;
use std::time::Duration;

use chatdock::{CallOptions, Request};
use chatdock_testkit::database::{Database, Engine};
use chatdock_testkit::{Chatdock, Response, Server, block_on, closed_port, media, model, respond};
use serde_json::{Value, json};

use crate::pipeline::{Scene, caption, statuses};

/// A model that gives these answers, one for each request.
pub fn scripted(answers: Vec<Response>) -> Server {
    let answers = Mutex::new(answers.into_iter());
    Server::answering(move |_| answers.lock().unwrap().next().expect("one request too many"))
}

fn cached(result: &Value) -> Vec<bool> {
    result["outcomes"].as_array().unwrap().iter().map(|outcome| outcome["cached"] == true).collect()
}

#[test]
fn the_same_bytes_cost_one_model_call_until_the_model_or_the_prompt_changes() {
    let scene = Scene::with_model("", model::start(Duration::from_millis(100)));
    let five = || scene.process((0..5).map(|copy| scene.picture(format!("1/{copy}"))).collect());
    let first = five();
    assert_eq!(statuses(&first), ["described"; 5]);
    assert_eq!(cached(&first).iter().filter(|&&cached| !cached).count(), 1);

    // Each run is a new process.
    let second = five();
    assert_eq!(
        (cached(&second), &second["content"], scene.model.received().len()),
        (vec![true; 5], &first["content"], 1)
    );
    for (calls, config) in
        [(2, scene.config("").replace("'fake'", "4")), (3, scene.config("plugins.image.prompt = '什么颜色？'"))]
    {
        scene.chatdock.configure(&config);
        five();
        assert_eq!(scene.model.received().len(), calls);
    }
    assert_eq!(scene.model.received()[1].json()["model"], "4");
    assert!(scene.model.received()[2].mentions("什么颜色？"));
}

#[test]
fn only_an_answer_is_injected_or_cached() {
    let scene = Scene::with_model(
        "",
        scripted(vec![
            model::completion(json!({"content": null, "refusal": "I cannot help with that."})),
            model::completion(json!({"content": null, "reasoning_content": "First I"})),
            model::says(" 链接失效，无法查看"),
            model::says("<think>Hmm.</think>\n一只猫"),
        ]),
    );
    let contents: Vec<_> = (0..5).map(|_| scene.process(json!([scene.picture(1)]))["content"].clone()).collect();
    let answer = "[图片1描述]: 一只猫\n\n用户消息: 看看";
    assert_eq!(contents, ["看看", "看看", "看看", answer, answer]);
}

#[test]
fn a_description_expires() {
    for days in ["0", "1e-9"] {
        let scene = Scene::new(&format!("cache.days = {days}"));
        (0..2).for_each(|_| assert_eq!(cached(&scene.process(json!([scene.picture(1)]))), [false]));
    }
}

#[test]
fn a_cache_that_is_out_of_reach_costs_only_the_model_call() {
    let scene = Scene::new("cache.url = 'sqlite://chatdock.toml/cache.db'");
    let output = scene.chatdock.run_with_input(&["process"], json!({"attachments": [scene.picture(1)]}).to_string());
    assert_eq!(statuses(&output.json()), ["described"]);
    assert!(output.stderr.starts_with("warning: the description cache"), "{output:?}");
}

#[test]
fn two_homes_share_a_cache_on_postgres() {
    let database = Database::start(Engine::Postgres);
    let config = format!("cache.url = '{}'", database.url());
    let scene = Scene::new(&config);
    let request = json!({"attachments": [scene.picture(1)]});
    assert_eq!(cached(&scene.chatdock.process(&request)), [false]);
    assert_eq!(cached(&Chatdock::new(&scene.config(&config)).process(&request)), [true]);
}

#[test]
fn a_caller_who_gives_up_does_not_take_the_shared_run_from_another() {
    let scene = Scene::with_model("", model::start(Duration::from_millis(200)));
    let (host, options) = (scene.host(""), CallOptions::default());
    let process = || host.process(Request::new("", vec![scene.picture(1).into()]), &options);
    let asked = async {
        while scene.model.received().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let processed = block_on(async {
        let mut leader = Box::pin(process());
        tokio::select! { _ = &mut leader => {}, () = asked => {} }
        let give_up = async {
            tokio::time::sleep(Duration::from_millis(50)).await;
            drop(leader)
        };
        tokio::join!(process(), give_up).0
    });
    assert_eq!(processed.content, format!("[图片1描述]: {}", caption(1)));
}

#[test]
fn overload_is_retried_and_a_refusal_is_not() {
    let error = |status| {
        respond::with_header(respond::json(status, json!({"error": {"message": "no"}})), "retry-after-ms", "1")
    };
    let scene = Scene::with_model("", scripted(vec![error(429), error(503), model::says("一只猫"), error(400)]));
    assert_eq!(statuses(&scene.process(json!([scene.picture(1)]))), ["described"]);
    assert_eq!(statuses(&scene.process(json!([scene.picture(2)]))), ["failed failed"]);
    assert_eq!(scene.model.received().len(), 4);
}

#[test]
fn providers_are_tried_in_order_each_with_its_own_key() {
    let (scene, refusing, spare) = (Scene::new(""), model::start(Duration::ZERO), model::start(Duration::ZERO));
    let wrong_key = model::provider(&refusing).replace(model::API_KEY, "sk-first-providers-key");
    scene.chatdock.configure(&format!(
        "services.vision = [{wrong_key}, {}, {}]",
        model::provider(&scene.model),
        model::provider(&spare)
    ));
    let output = scene.chatdock.trace(&json!({"attachments": [{"data": media::base64(&media::png(1))}]}));

    assert_eq!(output.json()["content"], format!("[图片1描述]: {}", caption(1)));
    assert!(output.mentions("Incorrect API key provided: Bearer [secret-") && !output.mentions("sk-f"), "{output:?}");
    assert!(!refusing.received()[0].mentions(model::API_KEY) && !scene.model.received()[0].mentions("sk-first"));
    assert!(spare.received().is_empty());
}

#[test]
fn a_provider_that_is_down_is_named() {
    let port = closed_port();
    let chatdock = Chatdock::new(&format!("services.vision = {{ url = 'http://127.0.0.1:{port}', model = 'm' }}"));
    chatdock.write("a.png", media::png(1));
    chatdock
        .run(&["run", "image", "a.png"])
        .assert_fails(1, &format!("cannot connect to the service vision at 127.0.0.1:{port}"));
    Chatdock::new("")
        .run(&["run", "image", chatdock.home().join("a.png").to_str().unwrap()])
        .assert_fails(2, "services.vision");
}

#[test]
fn speech_and_video_go_to_their_own_services() {
    let (speech, video) = (model::start(Duration::ZERO), model::start(Duration::ZERO));
    let chatdock =
        Chatdock::new(&format!("[services]\n{}{}", model::config("speech", &speech), model::config("video", &video)));
    let (wav, mp4) = (media::wav(1), media::mp4(1));
    let result = chatdock.process(
        &json!({"attachments": [{"type": "record", "data": media::base64(&wav)}, {"data": media::base64(&mp4)}]}),
    );

    let (heard, seen) =
        (model::sent_media(&speech.received()[0]).remove(0), model::sent_media(&video.received()[0]).remove(0));
    assert_eq!((heard.0.as_str(), &seen), ("audio/wav", &("video/mp4".to_owned(), mp4)));
    assert_eq!(
        result["content"],
        format!("[音频1描述]: {}\n[视频2描述]: {}", model::caption(&heard.1), model::caption(&seen.1))
    );
}
