//! The commands that change settings and permissions.

use anyhow::{Result, bail, ensure};

use super::{Usage, invoke, number, request, send, words};
use crate::config::plan_override;
use crate::protocol::host::Op;
use crate::tui::dialogs;
use crate::tui::effect::Effect;
use crate::tui::view::Context;

pub fn permissions(arguments: &str, cx: &mut Context) -> Result<()> {
    match words(arguments)[..] {
        [] => send(Op::ListPermissions, cx),
        ["revoke", which] => {
            let number = number(which)?;
            send(Op::Revoke { number }, cx)
        }
        _ => bail!(Usage),
    }
}

pub fn model(arguments: &str, cx: &mut Context) -> Result<()> {
    let overview = cx.chat.overview();
    // A server that has just been chosen may not have named its model yet.
    let has_server = overview.is_some_and(|overview| overview.model.is_some())
        || cx.window.config.chosen_provider().is_some();
    match words(arguments)[..] {
        [] if has_server => cx.send(Op::ListModels),
        [] => dialogs::choose_provider(cx),
        [name] => cx.set("model", name),
        _ => bail!(Usage),
    }
    Ok(())
}

pub fn provider(arguments: &str, cx: &mut Context) -> Result<()> {
    match words(arguments)[..] {
        [] => dialogs::choose_provider(cx),
        [name] => cx.request(Effect::UseProvider(name.to_owned())),
        _ => bail!(Usage),
    }
    Ok(())
}

pub fn effort(arguments: &str, cx: &mut Context) -> Result<()> {
    match words(arguments)[..] {
        ["default"] => cx.set("reasoning_effort", ""),
        [level] => cx.set("reasoning_effort", level),
        _ => bail!(Usage),
    }
    Ok(())
}

pub fn set(setting: &str, cx: &mut Context) -> Result<()> {
    ensure!(!setting.is_empty(), Usage);
    let is_read_at_start = setting.starts_with("tui.") || setting.starts_with("keys.");
    let remark = "Keys and looks change when this conversation is next resumed.";
    let effect = Effect::Configure {
        overrides: vec![setting.to_owned()],
        then: is_read_at_start.then(|| remark.to_owned()),
    };
    request(effect, cx)
}

pub fn plan(task: &str, cx: &mut Context) -> Result<()> {
    if !task.is_empty() {
        return invoke(task, cx);
    }
    toggle_plan(cx);
    Ok(())
}

pub fn toggle_plan(cx: &mut Context) {
    let is_on = cx
        .chat
        .overview()
        .is_some_and(|overview| overview.is_planning);
    cx.request(Effect::Configure {
        overrides: vec![plan_override(!is_on)],
        then: None,
    });
}
