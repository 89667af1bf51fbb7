//! The tools that perch brings with it, in the order in which the model is offered them.

use super::registry::Registered;

macro_rules! tools {
    ($($file:ident::$tool:ident,)*) => {
        $(mod $file;)*

        pub const ALL: &[&dyn Registered] = &[$(&$file::$tool),*];
    };
}

tools! {
    exec_command::ExecCommand,
    write_stdin::WriteStdin,
    read_file::ReadFile,
    edit_file::EditFile,
    apply_patch::ApplyPatch,
    update_plan::UpdatePlan,
    spawn_agent::SpawnAgent,
    fetch_url::FetchUrl,
    ask_user::AskUser,
    propose_plan::ProposePlan,
    find_tools::FindTools,
    read_resource::ReadResource,
}
