//! The WeChat robot platform's variables, `_meta` keys and way to end a turn. No other module knows them.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value, json};

use crate::config::{self, Database, Provider};
use crate::error::{bail, error};
use crate::home::variable;
use crate::{Config, Context, Reply, Result};

const SERVICE: &str = "wechat-robot";
const CONVERSATION: &str = "ROBOT_FROM_WX_ID";
const SENDER: &str = "ROBOT_SENDER_WX_ID";
const PORT: &str = "ROBOT_WECHAT_CLIENT_PORT";
const DATABASE: &str = "ROBOT_CODE";
const META_CONVERSATION: &str = "FromWxID";
const META_SENDER: &str = "SenderWxID";
const META_ROBOT_CODE: &str = "RobotCode";

/// The conversation and the sender that the robot's variables name.
pub fn context() -> Context {
    Context::new(variable(CONVERSATION), variable(SENDER))
}

/// The context in the `_meta` of an MCP call, if the robot made the call. Its `DB*` keys hold its
/// database password, and are never read.
pub fn mcp_context(meta: &Map<String, Value>) -> Result<Option<Context>> {
    let is_robot = meta.contains_key(META_CONVERSATION) || meta.contains_key(META_SENDER);
    is_robot.then(|| Context::from_keys(meta, META_CONVERSATION, META_SENDER)).transpose()
}

/// Fails if the `_meta` of an MCP call names another robot than the one that `config` serves. The call would read
/// the configured robot's members and send as that robot.
pub fn check_mcp_robot_code(config: &Config, meta: &Map<String, Value>) -> Result<()> {
    let caller = match meta.get(META_ROBOT_CODE) {
        None | Some(Value::Null) => return Ok(()),
        Some(Value::String(code)) => code.trim(),
        Some(_) => bail!(InvalidInput, "{META_ROBOT_CODE}: expected a string"),
    };
    match get_robot_code(config) {
        Some(configured) if !caller.is_empty() && caller != configured => bail!(
            Denied,
            "this server is configured for the robot {configured:?}, and the call is from the robot {caller:?}, so \
             nothing was sent; run one server for each robot, or set {DATABASE} if the database has another name"
        ),
        _ => Ok(()),
    }
}

/// `ROBOT_CODE`, else the name of the database: the platform names each robot's database after its code.
fn get_robot_code(config: &Config) -> Option<String> {
    let code = variable(DATABASE).or_else(|| match config.database.as_ref()? {
        Database::MySql(url) | Database::Postgres(url) => {
            Some(percent_decode_str(url.path().trim_matches('/')).decode_utf8_lossy().into_owned())
        }
        Database::Sqlite(_) => None,
    })?;
    Some(code.trim().to_owned()).filter(|code| !code.is_empty())
}

/// The structured content of a tool's result for the robot: the action "send these images", with no images. It ends
/// the turn and marks the request as answered in the robot's history, which the text action with no text does not.
/// A reply that ends nothing has none, as the robot's model would read it twice.
pub fn mcp_structured_content(reply: &Reply) -> Option<Value> {
    reply.ended.then(|| json!({"is_call_tool_result": true, "action_type": 3}))
}

/// Takes the database and the robot's URL from the robot's variables, wherever `config` is silent.
pub fn complete(mut config: Config) -> Result<Config> {
    if config.database.is_none()
        && let Some(name) = variable(DATABASE)
    {
        let setting = |name, usual: &str| variable(name).map_or(usual.to_owned(), |value| value.trim().to_owned());
        let escape = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let (host, port) = (setting("MYSQL_HOST", "127.0.0.1"), setting("MYSQL_PORT", "3306"));
        let host = if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host };
        let user = escape(&setting("MYSQL_USER", "root"));
        let password = escape(&std::env::var("MYSQL_PASSWORD").unwrap_or_default());
        let url = format!("mysql://{user}:{password}@{host}:{port}/{}", escape(name.trim()));
        let database = Database::parse(&url, &config.home);
        config.database =
            Some(database.map_err(|cause| error!(InvalidConfig, "MYSQL_HOST or MYSQL_PORT is wrong: {cause}"))?);
    }
    if !config.services.contains_key(SERVICE)
        && let Some(port) = variable(PORT)
    {
        let port: u16 =
            port.trim().parse().map_err(|_| error!(InvalidConfig, "{PORT} must be a port number, such as 9000"))?;
        let url = config::service_url(&format!("http://127.0.0.1:{port}")).ok();
        config.services.insert(SERVICE.to_owned(), vec![Provider { url, ..Provider::default() }]);
    }
    Ok(config)
}

/// The robot's variables that are missing, when others show that the robot started this process.
pub fn missing_variables() -> Vec<&'static str> {
    let all = [CONVERSATION, SENDER, PORT, DATABASE];
    let missing: Vec<_> = all.into_iter().filter(|name| variable(name).is_none()).collect();
    if missing.len() == all.len() { Vec::new() } else { missing }
}
