//! [`Store`] as the library's store of pins and of logins.

use std::time::Duration;

use async_trait::async_trait;
use mcpool::{BoxError, PinKey, PinStore, TokenStore};

use super::Store;
use crate::tables::pins::Pins;
use crate::tables::tokens::Tokens;

#[async_trait]
impl PinStore for Store {
    async fn keys(&self) -> Result<Vec<PinKey>, BoxError> {
        Ok(Pins(&self.0).keys().await?)
    }

    async fn load(&self, key: &PinKey) -> Result<Option<(i64, String)>, BoxError> {
        Ok(Pins(&self.0).load(key).await?)
    }

    async fn revision(&self, key: &PinKey) -> Result<Option<i64>, BoxError> {
        Ok(Pins(&self.0).revision(key).await?)
    }

    async fn save(
        &self,
        key: &PinKey,
        replacing: Option<i64>,
        record: &str,
    ) -> Result<Option<i64>, BoxError> {
        Ok(Pins(&self.0).save(key, replacing, record).await?)
    }
}

#[async_trait]
impl TokenStore for Store {
    async fn load(&self, key: &str) -> Result<Option<String>, BoxError> {
        Ok(Tokens(&self.0).load(key).await?)
    }

    async fn save(&self, key: &str, value: &str, ttl: Option<Duration>) -> Result<(), BoxError> {
        Ok(Tokens(&self.0).save(key, value, ttl).await?)
    }

    async fn delete(&self, key: &str) -> Result<bool, BoxError> {
        Ok(Tokens(&self.0).delete(key).await?)
    }

    async fn lock(&self, key: &str, holder: &str, lease: Duration) -> Result<bool, BoxError> {
        Ok(Tokens(&self.0).lock(key, holder, lease).await?)
    }

    async fn unlock(&self, key: &str, holder: &str) -> Result<(), BoxError> {
        Ok(Tokens(&self.0).unlock(key, holder).await?)
    }

    async fn watch(&self, changed: &(dyn Fn(Option<String>) + Send + Sync)) {
        Tokens(&self.0).watch(changed).await;
    }
}
