use std::time::Duration;

use kedger_spec::parse_duration;

#[test]
fn durations_read_as_in_go() {
    for (text, millis) in [
        ("0", 0),
        ("+90s", 90_000),
        ("1h30m", 5_400_000),
        ("1.5h", 5_400_000),
        (".1s", 100),
        ("2.s1000µs", 2001),
    ] {
        assert_eq!(
            parse_duration(text),
            Ok(Duration::from_millis(millis)),
            "{text}"
        );
    }
}

#[test]
fn anything_else_is_refused() {
    let huge = format!("{}h", "9".repeat(50));
    for text in [
        "", "5", "h", ".s", "1d", "-1h", "1h 5m", "1h5", "1.2.3s", "3000000h", &huge,
    ] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}
