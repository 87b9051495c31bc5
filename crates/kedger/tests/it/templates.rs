//! `kedger toolbox template`, with the real Helm.

use crate::operator::{Operator, Ran};

const VALUES: &str = "\
zone: fsn1
size: 2
empty: ''
nothing: null
ranges: [203.0.113.7/32, 198.51.100.0/24]
groups:
  web: {type: cx23, max: 3}
";

fn operator() -> Operator {
    let mut operator = Operator::new();
    operator.variables = vec![
        ("TEAM".to_owned(), "a".to_owned()),
        ("WORD".to_owned(), "hush".to_owned()),
    ];
    operator.write("values.yaml", VALUES);
    operator
}

fn render(operator: &Operator, template: &str, flags: &str) -> Ran {
    operator.write("main.tpl", template);
    operator.kedger(&format!(
        "toolbox template --template main.tpl --values values.yaml {flags}"
    ))
}

/// Renders all templates in one run, and compares each with its result.
#[track_caller]
fn assert_rendered(operator: &Operator, flags: &str, cases: &[(&str, &str)]) {
    let (templates, expected): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
    let rendered = render(operator, &templates.join("¶"), flags).succeeds();
    assert_eq!(Vec::from_iter(rendered.split('¶')), expected);
}

#[test]
fn templates_mean_what_they_do_in_kops() {
    let operator = operator();
    operator.write("snippets/deep/unit.txt", "[Unit]\n\nZone={{ .zone }}\n");
    operator.write(
        "snippets/tags",
        r#"{{ define "tags" }}of {{ .type }}{{ end }}"#,
    );
    operator.write("snippets/.unit.txt.swp", b"\xff\0");
    operator.write("later.yaml", "groups: {web: {type: cx33}}");
    let flags = "shop --snippets snippets --values later.yaml --set-string 'list={1,2}' --set count=3,on=true,ranges[1]=b";
    #[rustfmt::skip]
    assert_rendered(&operator, flags, &[
        ("{{.clusterName}}.{{ $.zone }}", "shop.fsn1"),
        ("{{ range $name, $it := .groups }}{{ $name }} {{ $it.type }} {{ .max }}{{ end }}", "web cx33 3"),
        ("{{ .ranges | toJson }} {{ toJson .list }} {{ eq .count 3 }} {{ not .on }}", r#"["203.0.113.7/32","b"] ["1","2"] true false"#),
        (r#"{{ .empty }}{{ .nothing }} {{ .nothing | default "b" }}{{ if .nothing }}c{{ end }}"#, "<no value> b"),
        (r#"  {{ include "unit.txt" . | indent 2 -}}  "#, "  [Unit]\n\n  Zone=fsn1\n"),
        (r#"{{ upper (indent 1 "a\nb") }}{{ "c" | nindent 1 }}"#, "A\n B\n c"),
        (r#"{{ template "tags" .groups.web }}"#, "of cx33"),
        (r#"{{ (index .groups "web").type }} {{ (split "." "a.b")._1 }} {{ addf .size .5 1.5 }}"#, "cx33 b 4"),
        ("{{/* .no | indent }} */}}{{ `.no }}` }}{{ \"\\\" .no\" }}{{ '}' }}", ".no }}\" .no125"),
        (r#"{{ env "TEAM" }} {{ expandenv "$TEAM-${TEAM}$NONE!" }} {{ fromJson "[1]" }}"#, "a a-a! [1]"),
        (r#"{{ ChannelRecommendedImage "hetzner" "1.34.0" "amd64" }}"#, "ubuntu-24.04"),
        (r#"{{ ChannelRecommendedKubernetesUpgradeVersion "v1.29.4" }}"#, "1.29.4"),
        (
            r#"{{ $first := regexReplaceAll "[0-9]+$" ChannelRecommendedKopsKubernetesVersion "0" -}}
            {{ eq (ChannelRecommendedKubernetesUpgradeVersion $first) ChannelRecommendedKopsKubernetesVersion }}"#,
            "true",
        ),
    ]);
    #[rustfmt::skip]
    assert_rendered(&operator, "shop --fail-on-missing=false --set clusterName=own", &[
        ("{{ .clusterName }} {{ .no }} {{ .no.such.key }}", "own <no value> <no value>"),
        (r#"{{ $web := .groups.web }}{{ default 1 $web.min }} {{ default 1 $web.max }}"#, "1 3"),
    ]);
    for (key, printed) in [("zone", "fsn1\n"), ("no", "null\n")] {
        let ran = operator.kedger(&format!(
            "toolbox template --values values.yaml --config-value {key}"
        ));
        assert_eq!(ran.succeeds(), printed);
    }
}

#[test]
fn a_folder_of_templates_becomes_manifests_however_its_files_were_saved() {
    let operator = operator();
    let draft = "create cluster shop --cloud hetzner --zones fsn1 --dry-run -o yaml";
    let manifests = operator.kedger(draft).succeeds();
    let template = manifests
        .replace("shop", "{{ .clusterName }}")
        .replace("fsn1", "{{ .zone }}");
    let (cluster, groups) = template.split_once("---\n").unwrap();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = |text| Vec::from_iter(windows(text).encode_utf16().flat_map(u16::to_le_bytes));
    operator.write("templates/a.yaml", windows(cluster.trim_end()));
    operator.write("templates/b/empty.yaml", "{{ if false }}a{{ end }}");
    operator.write("templates/b/groups.yaml", wide(groups));
    operator.write("values.yaml", wide(VALUES));

    let command = "toolbox template --name shop --template templates --values values.yaml";
    let ran = operator.kedger(&format!("{command} --format-yaml --output cluster.yaml"));
    assert_eq!(ran.succeeds(), "");
    let parse = |text: &str| kedger_spec::parse_yaml("", text).unwrap();
    let written = std::fs::read_to_string(operator.path("cluster.yaml")).unwrap();
    assert_eq!(parse(&written), parse(&manifests));
    assert_eq!(
        parse(&operator.kedger(command).succeeds()),
        parse(&manifests)
    );
    operator.kedger("create -f cluster.yaml").succeeds();
}

#[test]
fn an_error_names_the_users_file_and_line_and_nothing_of_the_environment() {
    let operator = operator();
    operator.write("snippets/part", "\n\n{{ .groups.db.type }}");
    operator.write("list.yaml", "- a");
    #[rustfmt::skip]
    let cases = [
        ("{{ .zoen }}", "", "main.tpl:2: .zoen: no value has the key \"zoen\""),
        (r#"{{ include "part" . }}"#, "", "snippets/part:3: .groups.db.type: no value has the key \"db\""),
        (r#"{{ include "prat" . }}"#, "", "main.tpl:2: there is no snippet \"prat\""),
        ("{{ uper .zone }}", "", "main.tpl:2: function \"uper\" not defined"),
        (r#"{{ required "a" .zone }}"#, "", "main.tpl:2: function \"required\" not defined"),
        ("{{ if .zone }}", "", "main.tpl:2: unexpected EOF"),
        ("{{ upper .size }}", "", "main.tpl:2: wrong type for value; expected string; got float64"),
        (r#"{{ "give a size" | fail }}"#, "", "main.tpl:2: give a size"),
        (r#"{{ ChannelRecommendedImage "aws" "1.34.0" "amd64" }}"#, "", "main.tpl:2: kedger has no default image for the cloud \"aws\""),
        ("b: c: d", "--format-yaml", "main.tpl as rendered:2: "),
        ("", "--set size", "--set: key \"size\" has no value"),
        ("", "--values list.yaml", "list.yaml:1: a values file must hold one mapping"),
        ("", "--channel alpha", "--channel is not supported"),
    ];
    for (line, flags, words) in cases {
        let template = format!("team: {{{{ env \"TEAM\" }}}}\n{line}");
        let ran = render(
            &operator,
            &template,
            &format!("--snippets snippets --out out.yaml {flags}"),
        );
        let said = ran.fails_saying(&[words]);
        assert!(!said.contains("hush") && !said.contains("chart/"), "{said}");
    }
    assert!(!operator.path("out.yaml").exists());
    render(&operator, "\n{{ .nothing }}", "")
        .succeeds_saying(&["main.tpl as rendered:2: an empty value"]);
}
