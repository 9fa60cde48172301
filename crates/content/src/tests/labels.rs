use doorward_value::json;

use super::{assert_masks_marked, mixed, redactor};

#[test]
fn a_labelled_value_is_masked_and_its_label_stays() {
    let redactor = redactor(&[], &[], &[]);
    for line in [
        "Secret access key: «§»",
        "aws configure set aws_secret_access_key «§»",
        r#"{"sessionToken": "«§==»", "a": 1}"#,
        r#"{\"client_secret\":\"«§»\"}"#,
        "Server=db;User Id=sa;Password=«swordfish»;Encrypt=true",
        "Driver=x;Uid=sa;Pwd=«a&b#9»;",
        "jdbc:postgresql://db/app?user=app&password=«s3cret»&ssl=true",
        "host=db password=«swordfish» dbname=app",
        "DB_PASSWORD=«postgres»\nDB_PASS='«two words»'\nSECRET_KEY_BASE=«§»",
        "  password: «hunter2»\n  smtp_password: «swordfish»\n",
        "**Password:** «Tr0ub4dor&3»",
        "connect(user='app', password='«swordfish»')",
        r#"const API_KEY: &str = "«§»";"#,
        "mysql --password=«swordfish» --api-key «§»",
        "machine a.example login me password «hunter2»",
        "CREATE USER app WITH PASSWORD '«swordfish»';",
        "<password>«swordfish»</password>",
        r#"<add key="ClearTextPassword" value="«swordfish»" />"#,
        "- name: DB_PASSWORD\n  value: «hunter2»",
        "curl -H 'Authorization: Bearer «abc123def456»' -u me:«swordfish» a.example",
        "Authorization: Basic «dXNlcjpwYXNz»\r\nX-Api-Key: «§»\r\n",
        "send Bearer «§».",
        "https://a.example/c?sv=2024&sig=«§%2B%3D»&sp=r",
        "    client-key-data: «§==»\n",
        "//registry.example/:_authToken=«0198c5f2-7b1e-7c3a-9f4d-2a6b8c0d1e2f»",
        "DATADOG_KEY=«§» heroku_key = \"«§»\"",
    ] {
        assert_masks_marked(&redactor, &line.replace('§', &mixed(40)));
    }
}

#[test]
fn code_placeholders_and_ids_stay() {
    let redactor = redactor(&[], &[], &[]);
    for line in [
        "password = self.password; password = getpass(); password == other1",
        "connect(password=password, passwd=args.word) or login(password=form.password2)",
        "password: String,\npassword: Option<&str>\npassword: string\npassword: SecretStr\n",
        "PASSWORD=$PASSWORD PASSWORD=${DB_PASS} Password={0}; password=%s PASSWORD=<yours>",
        "password: '{{ vault_word }}' PASSWORD=******** password='' API_KEY=YOUR_API_KEY_GOES_HERE",
        r#"{"password": "Password", "password": "Enter it here"} "password=" + word + "&a=""#,
        "The password is wrong. Reset the password: then try again. A bearer instrument.",
        "PWD=/home/me OLDPWD=/tmp tests pass=1234 bypass=always1 PASS: test_one2",
        "token = lexer.next_token_or_whitespace2(); token: TokenStream2WithSpans",
        "secret = TLS13_AES_128_GCM_SHA256_SECRET; secret: my-tls-secret",
        r#"key = "§" cache_key: § PUBLIC_KEY=§ "nextPageToken": "§" next_token=§"#,
        r#"checksum = "§" "integrity": "sha512-§==" signature: §"#,
        "Authorization: Bearer $TOKEN, Authorization: Bearer <token>, Authorization: required",
        "docker run -u 1000:1000 image",
    ] {
        assert_masks_marked(&redactor, &line.replace('§', &mixed(40)));
    }
}

#[test]
fn a_members_key_is_a_label() {
    let given = |[word, token]: [&str; 2]| {
        json!({
            "db": {"password": word, "user": "swordfish"},
            "headers": {"Authorization": [format!("Bearer {token}")]},
            "env": [{"name": "API_TOKEN", "value": token}, {"name": "COMMIT", "value": mixed(40)}],
            "schema": {"password": {"type": "string"}},
        })
    };
    let (redactor, mut value) = (redactor(&[], &[], &[]), given(["swordfish", &mixed(40)]));
    assert!(redactor.finds_in_json(&value) && redactor.mask_json(&mut value));
    assert_eq!(value, given(["[REDACTED]"; 2]));
}
