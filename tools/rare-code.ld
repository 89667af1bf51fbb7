/* Puts code that a window and a host may never run after all the rest. The kernel maps a binary's
   pages many at a time, so it would otherwise be in memory along with its neighbours.

   A name in Rust's v0 mangling has each crate and module that the function is about, as a length and
   a word. A crate at its very end only says who compiled it, so one more character must follow. */
SECTIONS {
  .text.rare : {
    /* Secure connections, and a keeper's work */
    *(.text.*6rustls[!.]* .text.*6webpki[!.]* .text.*4ring[!.]* .text.*2h2[!.]* .text.*5perch6keeper[!.]*
      .text.*7witness[!.]* .text.*5perch6record[!.]* .text.*5perch6screen[!.]* .text.*5vt100[!.]*
      .text.*10simple_dns[!.]*)
    /* Other commands and dialogs */
    *(.text.*5perch4undo[!.]* .text.*5perch4edit[!.]* .text.*5perch8worktree[!.]* .text.*7session6remote[!.]*
      .text.*3cli6doctor[!.]* .text.*3cli4tour[!.]* .text.*6config6import[!.]* .text.*7chatgpt[!.]*
      .text.*7similar[!.]* .text.*9toml_edit[!.]* .text.*10yaml_rust2[!.]* .text.*6ignore[!.]*
      .text.*14nucleo_matcher[!.]* .text.*13clap_complete[!.]* .text.*11clap_mangen[!.]*)
    /* Sorting, and the C of ring, tree-sitter and SQLite's text search */
    *(.text.*5slice4sort[!.]* .text.ring_core_* .text.ts_* .text.fts* .text.sqlite3Fts* .text.rtree*)
    /* Debugging */
    *(.text.*5Debug3fmt* .text.*5gimli[!.]* .text.*9addr2line[!.]* .text.*14rustc_demangle[!.]*)
    /* Pictures and pages */
    *(.text.*5image[!.]* .text.*9zune_jpeg[!.]* .text.*10image_webp[!.]* .text.*3png[!.]* .text.*3gif[!.]*
      .text.*6moxcms[!.]* .text.*4htmd[!.]* .text.*9html5ever[!.]*)
    /* MCP, editors and schemas */
    *(.text.*7servers[!.]* .text.*3mcp6launch[!.]* .text.*7sign_in[!.]*
      .text.*4rmcp[!.]* .text.*6oauth2[!.]* .text.*21agent_client_protocol[!.]*
      .text.*28agent_client_protocol_schema[!.]* .text.*5perch3acp[!.]* .text.*10jsonschema[!.]*
      .text.*11referencing[!.]* .text.*11fancy_regex[!.]*)
  }
} INSERT AFTER .text;
