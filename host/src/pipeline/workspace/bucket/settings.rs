//! An S3 client's settings, from `workspace.options` and the `AWS_*` variables.

use std::collections::HashMap;

use object_store::aws::AmazonS3ConfigKey as Key;
use url::Url;

use crate::call::Secrets;

/// Alibaba OSS and Tencent COS refuse path-style requests.
const VIRTUAL_HOSTED_DOMAINS: [&str; 2] = [".aliyuncs.com", ".myqcloud.com"];
/// The codes that they refuse them with.
const PATH_STYLE_ERROR_CODES: [&str; 2] = ["SecondLevelDomainForbidden", "PathStyleDomainForbidden"];
const ENDPOINT_KEYS: [Key; 2] = [Key::S3Endpoint, Key::Endpoint];
const REGION_KEYS: [Key; 2] = [Key::Region, Key::DefaultRegion];
/// Each of these selects a role as the source of credentials.
const ROLE_KEYS: [Key; 3] =
    [Key::WebIdentityTokenFile, Key::ContainerCredentialsRelativeUri, Key::ContainerCredentialsFullUri];
const STATIC_CREDENTIAL_KEYS: [Key; 4] = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token, Key::SkipSignature];

pub(super) type Settings = HashMap<Key, String>;

/// The settings for `bucket`, from `options` and this process's environment.
pub(super) fn resolve_settings(bucket: &str, options: &[(Key, String)]) -> Settings {
    let mut settings = merge_settings(options, read_variables());
    // Objects are deleted one at a time, and OSS's S3 interface rejects the bulk request.
    settings.entry(Key::DisableBulkDelete).or_insert_with(|| "true".to_owned());
    select_addressing_style(bucket, &mut settings);
    settings
}

/// A store that refuses a request may quote its credentials.
pub(in crate::pipeline::workspace) fn mask_secrets(options: &[(Key, String)], message: &str) -> String {
    let secrets = Secrets::default();
    for (key, value) in options.iter().cloned().chain(read_variables()) {
        if Secrets::is_name_of_one(key.as_ref()) {
            secrets.add(&value);
        }
    }
    secrets.mask_text(message)
}

/// Text to append to the store's error `message`, if that shows which setting is wrong.
pub(in crate::pipeline::workspace) fn get_advice(message: &str) -> &'static str {
    if PATH_STYLE_ERROR_CODES.iter().any(|code| message.contains(code)) {
        "; this store needs virtual-hosted-style requests: set workspace.options.virtual_hosted_style_request = true, \
         and start the host of workspace.options.endpoint with the bucket's name"
    } else {
        ""
    }
}

fn read_variables() -> impl Iterator<Item = (Key, String)> {
    std::env::vars_os().filter_map(|(name, value)| {
        let key = name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase().parse().ok()?;
        Some((key, value.into_string().ok().filter(|value| !value.trim().is_empty())?))
    })
}

/// An option overrides the variable with its key, and every other variable that would defeat it.
fn merge_settings(options: &[(Key, String)], variables: impl Iterator<Item = (Key, String)>) -> Settings {
    let mut settings: Settings = options.iter().cloned().collect();
    let has_any = |keys: &[Key]| keys.iter().any(|key| settings.contains_key(key));
    let has_key_pair = has_any(&[Key::AccessKeyId]) && has_any(&[Key::SecretAccessKey]);
    let groups: [(bool, &[Key]); 3] = [
        (has_any(&ENDPOINT_KEYS), &ENDPOINT_KEYS),
        (has_any(&REGION_KEYS), &REGION_KEYS),
        (has_key_pair || has_any(&ROLE_KEYS), &[&STATIC_CREDENTIAL_KEYS[..], &ROLE_KEYS].concat()),
    ];
    for (key, value) in variables {
        if !groups.iter().any(|(is_configured, keys)| *is_configured && keys.contains(&key)) {
            settings.entry(key).or_insert(value);
        }
    }
    settings
}

/// Selects virtual-hosted style for a store that needs it. In that style `object_store` uses the endpoint as it is,
/// so the bucket is added to its host.
fn select_addressing_style(bucket: &str, settings: &mut Settings) {
    let Some((key, endpoint)) = ENDPOINT_KEYS.into_iter().find_map(|key| Some((key, settings.get(&key)?))) else {
        return;
    };
    let Ok(mut endpoint) = Url::parse(endpoint) else { return };
    let host = endpoint.domain().unwrap_or_default().to_owned();
    if VIRTUAL_HOSTED_DOMAINS.iter().any(|domain| host.ends_with(domain))
        && settings.get(&Key::VirtualHostedStyleRequest).is_none_or(|value| value != "false")
        && (host.starts_with(&format!("{bucket}.")) || endpoint.set_host(Some(&format!("{bucket}.{host}"))).is_ok())
    {
        settings.insert(Key::VirtualHostedStyleRequest, "true".to_owned());
    }
    settings.insert(key, endpoint.as_str().trim_end_matches('/').to_owned());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn label_keys(keys: &[Key], value: &str) -> Vec<(Key, String)> {
        keys.iter().map(|&key| (key, value.to_owned())).collect()
    }

    #[test]
    fn oss_and_cos_get_the_bucket_in_the_host() {
        for (endpoint, expected, is_virtual_hosted) in [
            ("https://oss-cn-hangzhou.aliyuncs.com/", "https://chat.oss-cn-hangzhou.aliyuncs.com", true),
            ("https://chat.cos.ap-beijing.myqcloud.com", "https://chat.cos.ap-beijing.myqcloud.com", true),
            ("http://seaweedfs.internal:8333/", "http://seaweedfs.internal:8333", false),
        ] {
            let mut settings = Settings::from([(Key::Endpoint, endpoint.to_owned())]);
            select_addressing_style("chat", &mut settings);
            assert_eq!(settings[&Key::Endpoint], expected);
            assert_eq!(settings.contains_key(&Key::VirtualHostedStyleRequest), is_virtual_hosted);
        }
    }

    #[test]
    fn variables_complete_a_partial_key_pair() {
        let variables = label_keys(&[Key::SecretAccessKey, Key::Token, Key::S3Endpoint], "variable");
        assert_eq!(merge_settings(&label_keys(&[Key::AccessKeyId], "option"), variables.into_iter()).len(), 4);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_variable_changes_a_configured_endpoint_region_or_key_pair(
            endpoint_key in prop::sample::select(&ENDPOINT_KEYS[..]),
            region_key in prop::sample::select(&REGION_KEYS[..]),
            variable_keys in prop::sample::subsequence(
                [&ENDPOINT_KEYS[..], &REGION_KEYS, &ROLE_KEYS, &STATIC_CREDENTIAL_KEYS].concat(),
                0..=11,
            ),
        ) {
            let options = label_keys(&[endpoint_key, region_key, Key::AccessKeyId, Key::SecretAccessKey], "option");
            let settings = merge_settings(&options, label_keys(&variable_keys, "variable").into_iter());
            prop_assert_eq!(settings, options.into_iter().collect::<Settings>());
        }
    }
}
